"""The recipes that make the shipped models. The model card says how to run them.

`phones` aligns the `corpus` with its transcripts. `batches` cuts it into examples on made-up `augmentation`, and
`distillation` adds what the `teacher` makes of each. `network` trains the `layers` on those as the `config` says, and
`export` writes them. `gmm`, `limsi` and `woo` train the other scorers' models.
"""
