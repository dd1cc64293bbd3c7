"""What logistic regression and linear SVMs share: their objective, its solvers and prediction.

Every solver works on theta, of shape (n_features + 1, n_scores), whose last row multiplies the
design's constant column.
"""
