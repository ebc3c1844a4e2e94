"""Recording sessions, in virtual time. The metadata is written here, in the forms that border controllers use."""

import re
from itertools import count

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ivr.frames import SILENCE, decode_ulaw
from ivr.transports.call_leg import Hold
from tests.support.sip import MULTIPART, Phone, drain, multipart, on_bench, rtp, run_on_bench

METADATA = "application/rs-metadata+xml"
ANN, DESK = "sip:+15550100@carrier.example", "sip:2001@pbx.example"
VOICES = {"1": b"\x11" * 160, "2": b"\x22" * 160}
_numbers = count()


def document(*elements, mode="complete"):
    body = f"<datamode>{mode}</datamode>{''.join(elements)}"
    return f'<?xml version="1.0"?>\n<recording xmlns="urn:ietf:params:xml:ns:recording:1">{body}</recording>'


def party(name, address):
    return f'<participant participant_id="{name}"><nameID aor="{address}"/></participant>'


def sends(name, *labels):
    streams = "".join(f"<send>s{label}</send>" for label in labels)
    return f'<participantstreamassoc participant_id="{name}">{streams}</participantstreamassoc>'


def leaves(name):
    time = "<disassociate-time>2027-01-01T10:00:00Z</disassociate-time>"
    return f'<participantsessionassoc participant_id="{name}" session_id="call">{time}</participantsessionassoc>'


SESSION = '<session session_id="call"><sipSessionID>ab12;remote=cd34</sipSessionID></session>'
STREAMS = "".join(f'<stream stream_id="s{label}"><label>{label}</label></stream>' for label in VOICES)
PARTIES = party("ann", ANN) + party("desk", DESK)
STANDARD = document(SESSION, PARTIES, STREAMS, sends("desk", 1), sends("ann", 2))
ORACLE = f"""<recording xmlns="urn:ietf:params:xml:ns:recording" xmlns:apkt="urn:example:apkt">
  <session id="call"><extensiondata><apkt:ucid>00FA01</apkt:ucid></extensiondata></session>
  <participant id="desk"><nameID aor="{DESK}"/><send>s1</send>
    <extensiondata><apkt:callingParty>false</apkt:callingParty></extensiondata></participant>
  <participant id="ann"><nameID aor="{ANN}"/><send>s2</send>
    <extensiondata><apkt:callingParty>true</apkt:callingParty>
      <apkt:header label="X-Account"><value>1001</value></apkt:header></extensiondata></participant>
  {STREAMS.replace("stream_id", "id")}</recording>"""
RIBBON = document(
    f'<group group_id="g"><callData xmlns="urn:example:call"><fromhdr>"Ann" &lt;{ANN}&gt;;tag=1</fromhdr>',
    '<callid>leg@carrier</callid></callData></group><session session_id="call"/>',
    party("desk", DESK[4:]) + party("ann", ANN[4:]) + STREAMS + sends("desk", 1) + sends("ann", 2),
)
UNLINKED = document(SESSION, PARTIES, STREAMS)


def offer(bench, labels="12", direction="sendonly"):
    port = bench.media.getsockname()[1]
    sections = (f"m=audio {port} RTP/AVP 0\r\na=label:{label}\r\na={direction}\r\n" for label in labels)
    return "v=0\r\no=- 1 1 IN IP4 127.0.0.1\r\ns=-\r\nc=IN IP4 127.0.0.1\r\nt=0 0\r\n" + "".join(sections)


def body(bench, metadata, **options):
    return multipart(("application/sdp", offer(bench, **options)), (METADATA, metadata))


async def fork(bench, metadata, *headers, phone=None, **options):
    content = body(bench, metadata, **options)
    return await bench.call("Require: siprec", *headers, phone=phone, body=content, kind=MULTIPART)


async def heard(bench, phone, line):
    """Both parties speak. Gives any change of hold, and the labels of the streams that the line passes on."""
    number = next(_numbers)
    for port, label in re.findall(r"m=audio (\d+).*?a=label:(\w+)", phone.answer.body.decode(), re.DOTALL):
        bench.media.sendto(rtp(1, 0, VOICES[label], ssrc=number), ("127.0.0.1", int(port)))
    labels = {decode_ulaw(voice): label for label, voice in VOICES.items()}
    return [labels.get(event, event) for event in line.read() if event != SILENCE.pcm]


async def update(bench, phone, metadata):
    return await bench.status(phone.request("UPDATE", body=metadata, kind=METADATA))


@pytest.mark.parametrize("labels", ["12", "21"])
@pytest.mark.parametrize(
    ("metadata", "switch_id"),
    [(STANDARD, "ab12"), (ORACLE, "00FA01"), (RIBBON, "leg@carrier")],
    ids=lambda text: text[:4],
)
@on_bench()
async def test_only_the_caller_is_heard_and_nobody_is_spoken_to(bench, metadata, switch_id, labels):
    phone, line = await fork(bench, metadata, labels=labels)
    assert re.findall(r"a=label:(\w)\r\na=(\w+)", phone.answer.body.decode()) == [(one, "recvonly") for one in labels]
    assert await heard(bench, phone, line) == ["2"]
    assert (line.info.switch_id, line.info.caller, line.info.one_way) == (switch_id, "+15550100", True)
    line.send(SILENCE)
    assert not drain(bench.media)


@on_bench()
async def test_a_plan_is_given_the_parties_and_the_headers(bench):
    _, line = await fork(bench, ORACLE)
    assert line.info.parameters == {
        "account": "1001",
        "siprec_session": "call",
        "siprec_ucid": "00FA01",
        "siprec_customer": ANN[4:],
        "siprec_agent": DESK[4:],
    }
    _, line = await fork(bench, ORACLE, "X-Account: 7", "X-IVR-Switch-Id: mine")
    assert (line.info.parameters["account"], line.info.switch_id) == ("7", "mine")


@pytest.mark.parametrize("customer", ["callee", "label:1", "2001", "2001%40pbx.example"])
@on_bench()
async def test_the_switch_may_name_the_customer_in_a_header_or_in_our_address(bench, customer):
    assert await heard(bench, *await fork(bench, STANDARD, f"X-IVR-Customer: {customer}")) == ["1"]
    phone = Phone(uri=f"sip:listen@127.0.0.1;customer={customer}")
    assert await heard(bench, *await fork(bench, STANDARD, phone=phone)) == ["1"]


@on_bench()
async def test_a_label_needs_no_metadata_that_links_it_to_a_party(bench):
    assert await heard(bench, *await fork(bench, UNLINKED, "X-IVR-Customer: label:2")) == ["2"]


@on_bench(siprec_agents=["2???@pbx.example"])
async def test_an_agent_is_never_the_customer_whoever_called(bench):
    outbound = document(party("desk", DESK), party("ann", ANN), STREAMS, sends("desk", 1), sends("ann", 2))
    assert await heard(bench, *await fork(bench, outbound)) == ["2"]
    for metadata, *headers in (
        (outbound, "X-IVR-Customer: caller"),
        (outbound.replace(ANN, "sip:2002@pbx.example"),),
        (outbound.replace(DESK, "sip:9@pbx.example"),),
    ):
        assert (
            await bench.status(Phone().request("INVITE", *headers, body=body(bench, metadata), kind=MULTIPART)) == 488
        )


@pytest.mark.parametrize(
    ("metadata", "cause"),
    [
        ("", "who the customer is"),
        (document(PARTIES, party("third", "sip:3@b"), STREAMS, sends("ann", 2)), "who the customer is"),
        (ORACLE.replace("false", "true"), "who the customer is"),
        (UNLINKED, "alone"),
        (document(PARTIES, STREAMS, sends("ann", 1), sends("desk", 1)), "alone"),
        (document(PARTIES, STREAMS, sends("ann", 1, 2)), "alone"),
        (document(PARTIES, STREAMS, sends("ann", 3), sends("desk", 1)), "alone"),
        (STANDARD.replace("</label>", "</label><mode>mixed</mode>"), "alone"),
        (STANDARD[:-5], "not XML"),
        ("<other/>", "not a recording"),
        ('<!DOCTYPE r [<!ENTITY a "b">]><recording>&a;</recording>', "DOCTYPE"),
        (document(*(party(n, ANN) for n in range(65))), "over 64"),
    ],
    ids=lambda text: text[-12:],
)
@on_bench()
async def test_a_session_in_doubt_is_refused_with_the_cause(bench, metadata, cause):
    (reply,) = await bench.tell(
        Phone().request("INVITE", "Require: siprec", body=body(bench, metadata), kind=MULTIPART)
    )
    assert (reply.status, bench.switchboard.infos) == (488, [])
    assert cause in reply.header("warning")


@pytest.mark.parametrize(
    ("metadata", "expected"),
    [
        pytest.param(document(sends("ann", 1), sends("desk", 2), mode="partial"), ["1"], id="streams are swapped"),
        pytest.param(
            document(leaves("desk"), party("boss", "sip:3@b"), sends("boss", 1), mode="partial"), ["2"], id="new agent"
        ),
        pytest.param(
            document(party("x", DESK), party("y", ANN), STREAMS, sends("x", 2), sends("y", 1)), ["1"], id="new ids"
        ),
        pytest.param(document(leaves("ann"), mode="partial"), [Hold(True)], id="the customer leaves"),
        pytest.param(document(sends("ann"), mode="partial"), [Hold(True)], id="the customer is held"),
        pytest.param(document(sends("desk", 2), mode="partial"), [Hold(True)], id="the stream is shared"),
        pytest.param(STANDARD.replace(ANN, "sip:other@b"), [Hold(True)], id="another person has the id"),
    ],
)
@on_bench()
async def test_updates_follow_the_customer_and_nobody_else(bench, metadata, expected):
    phone, line = await fork(bench, STANDARD)
    assert await heard(bench, phone, line) == ["2"]
    assert await update(bench, phone, metadata) == 200
    assert await heard(bench, phone, line) == expected


@on_bench()
async def test_after_an_update_that_cannot_be_read_nothing_is_heard_until_a_complete_one(bench):
    phone, line = await fork(bench, STANDARD)
    assert await update(bench, phone, "<recording") == 488
    assert await update(bench, phone, document(sends("ann", 2), mode="partial")) == 488
    assert await heard(bench, phone, line) == [Hold(True)]
    assert await update(bench, phone, STANDARD) == 200
    assert await heard(bench, phone, line) == [Hold(False), "2"]


@on_bench()
async def test_a_session_may_begin_before_its_audio(bench):
    phone, line = await fork(bench, UNLINKED, labels="1", direction="inactive")
    assert await heard(bench, phone, line) == [Hold(True)]
    (phone.answer,) = await bench.tell(phone.request("INVITE", body=body(bench, STANDARD), kind=MULTIPART))
    assert await heard(bench, phone, line) == [Hold(False), "2"]


@on_bench(rtp_ports=range(9710, 9716))
async def test_every_streams_port_is_given_back(bench):
    phone, _ = await fork(bench, STANDARD)
    assert await bench.status(Phone().request("INVITE", body=body(bench, STANDARD), kind=MULTIPART)) == 503
    await bench.tell(phone.request("BYE"))
    for _ in range(3):
        await bench.call()


@settings(derandomize=True, max_examples=100, deadline=None, database=None)
@given(
    st.sampled_from([STANDARD, ORACLE, RIBBON]),
    st.integers(0, 800),
    st.integers(0, 40),
    st.text('<>/"&;\0 é\n1', max_size=3),
)
def test_damaged_metadata_is_refused_or_taken_cleanly(metadata, at, length, splinter):
    async def test(bench):
        damaged = metadata[:at] + splinter + metadata[at + length :]
        assert await bench.status(Phone().request("INVITE", body=body(bench, damaged), kind=MULTIPART)) in (200, 488)
        phone, line = await fork(bench, metadata)
        assert await update(bench, phone, damaged) in (200, 488)
        assert "1" not in await heard(bench, phone, line)

    run_on_bench(test)
