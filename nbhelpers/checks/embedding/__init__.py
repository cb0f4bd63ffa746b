"""What the vectors of `embed=` show: wrong labels, confused classes, outliers and drift."""

from nbhelpers.checks.embedding import confused_classes, content_drift, failing_embed, outliers, wrong_labels

CHECKS = (confused_classes.CHECK, content_drift.CHECK, failing_embed.CHECK, outliers.CHECK, wrong_labels.CHECK)
