"""The report of an audit: the subgroups in which a model is wrong, and their repair."""

from typing import Any

from pbayes.errors import counted
from pbayes.report.columns import data_section
from pbayes.report.predictions import predictions_of, predictions_section
from pbayes.report.rules import evidence, rules_section
from pbayes.report.sections import PageOnly, Report, Section, Table, short
from pbayes.tools.auditing import Audit


def audit_report(
    result: Audit, source: str, X: Any, y: Any, proba: Any, level: float, top: int
) -> Report:
    """Return the report of an audit of ``proba`` on the rows of the file ``source``."""
    repair = result.repair

    def before_and_after() -> Section:
        caption = "The matrix is after the repair, which these rows flatter: it learned from them."
        after = predictions_of(repair, X, y, caption, base=proba)
        both = after and after._replace(
            proba={"repaired": after.proba["patches"], "audited": proba}
        )
        return predictions_section(both)

    return Report(
        f"Audit of the probabilities for {source}",
        background=data_section(f"The true classes are in {y.name!r}.", repair.columns),
        sections=[
            Section("Subgroups", [_findings_table(result)]),
            PageOnly(lambda: rules_section(repair.explain(), repair.target)),
            PageOnly(before_and_after),
        ],
        conclusion=Section("", [_summary(result, level, top)]),
        data={
            "findings": result.findings,
            "n_searched": result.n_searched,
            "log_loss": result.log_loss,
            "repaired_log_loss": result.repaired_log_loss,
            "target": y.name,
            "columns": repair.columns,
        },
    )


def _findings_table(result: Audit) -> Table:
    shown = result.findings.assign(corrected=result.findings["corrected"].map(evidence))
    for name in ("support", "multiplier", "lower", "upper"):
        shown[name] = shown[name].map(short)
    formats = {
        "Subgroup": "{condition}",
        "Class": "{class}",
        "Rows": "{support}",
        "Predicted": "{predicted:.1%}",
        "Observed": "{observed:.1%}",
        "Repair: odds ×": "{multiplier} ({lower} to {upper})",
        "Corrected log10 BF": "{corrected}",
    }
    return Table.of_frame(shown, formats, text_columns=2)


def _summary(result: Audit, level: float, top: int) -> str:
    searched = f"among {counted(result.n_searched, 'candidate')}"
    if result.findings.empty:
        return (
            f"No subgroup is shown to be wrong, {searched}. A small fault, or one in few rows, can "
            "still be there."
        )
    more = " There may be more: raise --top." if len(result.findings) == top else ""
    return (
        f"The model is wrong in {counted(len(result.findings), 'subgroup')}, {searched}; each is "
        f"judged after those above it were repaired. A calibrated model would show any in at most "
        f"{100 * level:g}% of audits. On these rows the repair takes the log loss from "
        f"{result.log_loss:.4f} to {result.repaired_log_loss:.4f}.{more}"
    )
