"""Label models, calibration, recall estimation, and the training of hashers."""
