"""What is known of a speaker, and how speech is scored against it.

`enrolment` turns takes into a `voiceprint`, once `multi_speaker` has found them to be one person's. `fusion` gives the
similarity of some speech to a voiceprint, and `cohort` measures that against the site's other voices. `calibration`
makes a log likelihood ratio of both. `claim_scorer` does this for one speaker, and `gallery_scorer` for many.
"""
