"""The matrix unit: passes over a systolic array, an accumulator and a drain."""
