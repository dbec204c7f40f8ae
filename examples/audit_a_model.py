"""Find what a logistic regression gets wrong about tic-tac-toe, and repair it."""

from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss
from sklearn.model_selection import train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

import pbayes

table = pbayes.read_table("tic-tac-toe")
X, y = table.iloc[:, :-1], table.iloc[:, -1]
X_train, X_rest, y_train, y_rest = train_test_split(X, y, train_size=0.2, random_state=0)
X_audit, X_test, y_audit, y_test = train_test_split(X_rest, y_rest, test_size=0.25, random_state=0)

# This model is never shown the centre square.
other = make_pipeline(OneHotEncoder(), LogisticRegression())
seen = X.columns.drop("middle-middle-square")
other.fit(X_train[seen], y_train)

result = pbayes.audit(X_audit, y_audit, other.predict_proba(X_audit[seen]))
print(result.findings[["condition", "class", "predicted", "observed", "corrected"]])

base = other.predict_proba(X_test[seen])
repaired = result.repair.predict_proba(X_test, base)
print(
    f"Log loss on new rows: {log_loss(y_test, base):.3f}, repaired {log_loss(y_test, repaired):.3f}"
)
