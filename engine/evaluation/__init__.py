"""Evaluation and calibration on labelled speech.

`trials` runs a trial list through real sessions, and `metrics` and `summary` compute its error rates.
`score_collection` keeps the features at each point where a caller could have been accepted, and `calibrate` fits
weights and thresholds to them. A site runs `site_calibration` and `encoder_weight` on its own speech.
"""
