"""What was said, and which frames hold it.

An `utterance_stream` is cut into looks, and each look is an `utterance`. The `lexicon` pronounces a text, `graphs`
turns it into states, and the one `viterbi` search aligns those with the frames. `text_verification` then says whether
they were the words, by their `alignment`. It hands digits to `digit_verification`, which knows the `numbers` that
people say for them.

A speaker's `speaker_digits` serve any language. They are learnt from where the English models, a `flat_start` or
`digit_segmentation` find the digits in the speaker's takes.
"""
