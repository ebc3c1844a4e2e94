"""The ways in which a step is cut short."""


class CallerHangupError(Exception):
    """The caller is gone."""


class CallAbortedError(Exception):
    """The call cannot go on as planned, whichever step it is in. The argument is the result's reason."""


class TransferFailedError(Exception):
    """A transfer failed, and its step names nowhere else to go. What was decided stands."""


class EngineTimeoutError(Exception):
    """The engine did not get to an answer in time."""


class CallOnHoldError(Exception):
    """The call is on hold. Whoever was waiting for the caller waits for `Channel.off_hold`, and then asks again."""
