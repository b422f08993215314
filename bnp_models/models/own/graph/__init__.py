"""The step for a CRP, an IBP or a sparse product with a hand-written likelihood below it."""
