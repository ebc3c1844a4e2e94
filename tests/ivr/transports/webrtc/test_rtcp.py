from aiortc.rtp import RtcpPacket, RtcpRrPacket, RtcpSenderInfo, RtcpSrPacket

from ivr.transports.rtp.packets import Sender
from ivr.transports.rtp.receiver import Receiver
from ivr.transports.webrtc.rtcp import RtcpReporter
from tests.support.sip import rtp


def test_a_report_counts_loss_across_a_wrap_and_gives_the_peers_time_back():
    receiver = Receiver(0)
    receiver.use({0: "PCMU"}, ())
    reports = RtcpReporter(Sender(), receiver, 0)

    def report_after(sequences, now_s):
        for sequence in sequences:
            receiver.receive(rtp(sequence & 0xFFFF, 160 * sequence, bytes(160)), now_s)
        receiver.flush(now_s)
        report, _ = RtcpPacket.parse(reports.next(0, 2.0, now_s))
        assert isinstance(report, RtcpRrPacket)
        return report.reports

    (first,) = report_after([65_533, 65_534], 1)
    assert (first.highest_sequence, first.fraction_lost, first.jitter, first.lsr, first.dlsr) == (65_534, 0, 16, 0, 0)
    reports.hear(bytes(RtcpSrPacket(1, RtcpSenderInfo(0x1111_2222_3333_4444, 0, 0, 0))), 1.5)
    (second,) = report_after([65_535, 65_537, 65_538], 2)
    assert (second.highest_sequence, second.fraction_lost, second.packets_lost) == (65_538, 64, 1)
    assert (second.lsr, second.dlsr) == (0x2222_3333, 32_768)
    assert report_after([], 3) == []
