"""Trained models with state, against ONNX Runtime and LiteRT."""

import queue
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnxruntime
from ai_edge_litert.interpreter import OpResolverType

from scripts.examples import voice_activity
from tests.e2e.repositories import connect
from tests.e2e.server_process import PATIENCE
from tests.e2e.triton_calls import Triton
from tests.tflite.test_tflite_state import calls
from tests.trained.fetch import from_wheel


def test_the_wake_word_follows_litert(shared, start_server):
    path = from_wheel("okay_nabu.tflite")
    frames = np.load(shared / "cases/wake-word/frames.npy").reshape(-1, 1, 3, 40)
    with connect(start_server(path)) as client:
        ours = [x for answer in client.predict_stream("okay_nabu", frames) for x in answer.values()]
    # LiteRT's other kernels round otherwise, and are up to 10 levels from these.
    expected = calls(path, frames, OpResolverType.BUILTIN_REF)
    assert np.max(expected) > 250
    np.testing.assert_array_equal(ours, expected)


def test_200_silero_streams_each_get_their_own_answers(start_server, tmp_path):
    path = from_wheel("silero_vad.onnx")
    server = start_server(
        "--model-repository", voice_activity.write_repository(tmp_path, path.parent)
    )
    sound, session = voice_activity.synthetic_voice(), onnxruntime.InferenceSession(path)
    sounds = [sound[14000 + 97 * i :][: 8 * 512] * np.float32(1 - i / 300) for i in range(200)]
    states = [np.zeros((2, 1, 128), "f")] * len(sounds)
    expected, answers = [], queue.Queue()
    with Triton("grpc", server) as triton:
        triton.client.start_stream(lambda result, error: answers.put(error or result))
        for index, steps in enumerate(zip(*map(voice_activity.steps_of, sounds), strict=True)):
            for i, step in enumerate(steps):
                speech, states[i] = session.run(None, {**step, "state": states[i]})
                expected.append(speech)
                triton.client.async_stream_infer(
                    voice_activity.MODEL,
                    triton.inputs({**step, "sr": step["sr"][None]}),
                    sequence_id=i + 1,
                    sequence_start=index == 0,
                )
        ours = [answers.get(timeout=PATIENCE).as_numpy("output") for _ in expected]
    assert np.min(expected) < 0.1 < 0.9 < np.max(expected)
    np.testing.assert_allclose(ours, expected, atol=1e-4)


def test_silero_steps_share_a_batch(start_server, tmp_path):
    """At 16 kHz they need a variant, which the first step compiles."""
    voice_activity.write_repository(tmp_path, from_wheel("silero_vad.onnx").parent)
    config = "dynamic_batching { preferred_batch_size: 4 max_queue_delay_microseconds: 500000 }"
    (tmp_path / voice_activity.MODEL / "config.pbtxt").write_text(config)
    server = start_server("--model-repository", tmp_path)
    step = next(voice_activity.steps_of(voice_activity.synthetic_voice()))
    with connect(server) as client, ThreadPoolExecutor(4) as pool:

        def ask(_):
            [answer] = client.predict_stream(voice_activity.MODEL, [step])
            return answer["output"]

        alone = ask(0)
        np.testing.assert_allclose(list(pool.map(ask, range(4))), [alone] * 4, atol=1e-6)
    assert server.metric("inferry_batch_size_count") < 5
