"""The vector unit: element-wise work, folds and look-up."""
