"""A WebRTC peer that is a plain aiortc connection, with aiortc's own tracks and codecs."""

import asyncio
import json
from contextlib import asynccontextmanager

import httpx
from aiortc import AudioStreamTrack, RTCConfiguration, RTCPeerConnection, RTCSessionDescription

from ivr.transports.webrtc.ice import gathering_on


@asynccontextmanager
async def browser(*extra_tracks, silent=False):
    peer = RTCPeerConnection(RTCConfiguration(iceServers=[]))
    try:
        peer.addTransceiver("audio" if silent else AudioStreamTrack())
        for track in extra_tracks:
            peer.addTrack(track)
        peer.channel = peer.createDataChannel("ivr", negotiated=True, id=0)
        peer.notes, peer.opened = asyncio.Queue(), asyncio.Event()
        peer.channel.on("open", peer.opened.set)
        peer.channel.on("message", lambda message: peer.notes.put_nowait(json.loads(message)))
        with gathering_on("127.0.0.1"):
            await peer.setLocalDescription()
        yield peer
    finally:
        await peer.close()


async def offer(desk, sdp):
    async with httpx.AsyncClient(trust_env=False, verify=False) as client:
        return await client.post(f"http://{desk.http}/webrtc", json={"sdp": sdp})


async def call(desk, peer):
    answer = (await offer(desk, peer.localDescription.sdp)).json()["sdp"]
    await peer.setRemoteDescription(RTCSessionDescription(answer, "answer"))
    line = await desk.answered()
    await peer.opened.wait()  # The server's end of the channel opens first.
    return line, answer
