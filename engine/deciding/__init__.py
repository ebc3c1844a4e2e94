"""From a caller's answers to a verdict.

A `session` weighs each look at an answer, and accepts as soon as the words and the score allow. When an answer is not
accepted, `retry_policy` says whether to ask again. The `verdict` says only what the voice showed: locks, hang-ups and
the watch list are weighed by whoever owns the session.

Where the speech goes on after the verdict, `speaker_change` notices a change of voice. `alpha_spending` divides the
error rates among all the chances of such a call.
"""
