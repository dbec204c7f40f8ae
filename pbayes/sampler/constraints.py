"""How constraints act on the terms that a rule or a pair draws. `model` states the whole prior.

A rule draws its terms as if it were free, and is then read in a way that obeys. So the prior of the
terms stays normalised whatever the columns' shares are, and the moves of the hyperparameters need
not know of constraints. These functions work in NumPy or JAX, as their first argument does.
"""

from typing import Any

from jaxtyping import Array, Bool, Float, Int

from pbayes._jax import pytree, static


@pytree
class ListConstraints:
    """The constraints on some lists. The parts of a kind that is absent are None.

    Attributes
    ----------
    signs
        For each list, 1 or -1 if the monotone prediction rises or falls with its score, and else 0.
    term_column
        The column of each term.
    directions
        For each column, 1 or -1 if the prediction is to rise or fall with it, and else 0.
    facing, opposite
        For a threshold on a monotone column: 1 if it holds on the side where the prediction is
        higher and else -1, and the term that holds on its other side. Other terms have 0.
    groups, most_columns
        The groups that each column is in, and the most columns in one condition.
    """

    signs: Int[Any, "*lists"]
    term_column: Int[Any, "terms"]
    directions: Int[Any, "columns"] | None = None
    facing: Int[Any, "terms"] | None = None
    opposite: Int[Any, "terms"] | None = None
    groups: Bool[Any, "columns groups"] | None = None
    most_columns: int | None = static(None)

    def pushes(self, theta: Float[Array, "*lists rules"]) -> Int[Array, "*lists rules"]:
        """Return whether each rule raises (1) or lowers (-1) the prediction; 0 in a free list."""
        xp: Any = theta.__array_namespace__()
        return xp.where(theta < 0, -1, 1) * xp.asarray(self.signs)[..., None]

    def acting(
        self, terms: Int[Array, "*rules places"], pushes: Int[Array, "*rules"]
    ) -> Int[Array, "*rules places"]:
        """Return the terms that make the conditions of rules that have drawn these."""
        xp: Any = terms.__array_namespace__()
        if self.groups is not None:
            terms = self._without_forbidden(terms)
        if self.facing is None:
            return terms
        faces_away = xp.asarray(self.facing)[terms] * pushes[..., None] < 0
        return xp.where(faces_away, xp.asarray(self.opposite)[terms], terms)

    def _without_forbidden(self, terms: Array) -> Array:
        """Return the terms with each emptied whose column may not join those kept before it."""
        xp: Any = terms.__array_namespace__()
        columns, groups = xp.asarray(self.term_column)[terms], xp.asarray(self.groups)
        is_kept: list[Array] = []
        in_common, n_columns = xp.ones(groups.shape[1], bool), 0
        for place in range(terms.shape[-1]):
            column = columns[..., place]
            is_new = xp.ones(column.shape, bool)
            for earlier, was_kept in enumerate(is_kept):
                is_new &= ~was_kept | (columns[..., earlier] != column)
            is_allowed = (terms[..., place] > 0) & (in_common & groups[column]).any(axis=-1)
            if self.most_columns:
                is_allowed &= n_columns + is_new <= self.most_columns
            in_common = in_common & (groups[column] | ~is_allowed[..., None])
            n_columns += xp.where(is_allowed & is_new, 1, 0)
            is_kept.append(is_allowed)
        return xp.where(xp.stack(is_kept, axis=-1), terms, 0)

    def gate_shares(
        self, gate_share: Float[Any, "terms"], column: Int[Any, "*pairs"]
    ) -> Float[Any, "*pairs terms"]:
        """Return the prior of the gate, for pairs that split by these columns."""
        xp: Any = gate_share.__array_namespace__()
        if self.groups is None:
            return xp.broadcast_to(gate_share, (*column.shape, len(gate_share)))
        groups, of_gate = xp.asarray(self.groups), xp.asarray(self.term_column)
        may_meet = (groups[column][..., None, :] & groups).any(axis=-1) & (self.most_columns != 1)
        share = gate_share * (may_meet[..., of_gate] & (column[..., None] != of_gate))
        return share / xp.maximum(share.sum(axis=-1, keepdims=True), 1e-30)
