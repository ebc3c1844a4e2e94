"""From samples to what is known of each 20 ms.

`features` makes log mel spectra and cepstra, and `network` streams them through our network, which gives phone
posteriors and voice features. `gmm` and `channel_simulation` are arithmetic that several scorers and the training
share.
"""
