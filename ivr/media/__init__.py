"""One call's audio, with no knowledge of plans or accounts.

One `clock` ticks every call's `channel` each 20 ms. A tick sends the `player`'s next frame. Every few ticks it also
reads the line, and passes what came in to the engine's Listener and to the `dtmf_buffer`. It never waits: it only wakes
the step that is waiting.

Speech goes to one of the `speech_sinks`. A recording just keeps it. A scoring feeds it to an engine session, which only
buffers it, and the sessions of all calls are scored on the one `engine_thread`. Apart from that scoring, everything
here runs on the event loop and so needs no locks. A wait that cannot go on raises one of the `errors`.
"""
