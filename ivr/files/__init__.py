"""The files that users give us and get from us.

`lists` reads CSV as spreadsheets save it, and `yaml_files` reads YAML with every value as the text that was typed.
Both stand on `text_files` and remember line numbers, so that any fault is one line that names the file and the place,
often with one of the `suggestions`. `trial_lists` and `encoder_files` get the speech and the models for calibration.
"""
