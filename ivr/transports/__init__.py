"""Each transport turns a wire protocol into a `CallLeg`, which is all that a call sees of it.

A transport has two ends that share their wire code. The listening end asks the server's `CallAcceptor` for a
reservation before it answers, and then hands it a call leg. The dialling end gives the same kind of leg to a scripted
caller. Loss, jitter and codecs are dealt with here, so a leg yields only 20 ms frames, keys and its end.

`kinds` lists the transports, and each one's module has a `TRANSPORT` that tells the server and `dial` how to use it.
`rtp`, `stream`, `websocket` and `http` hold what several of them share.
"""
