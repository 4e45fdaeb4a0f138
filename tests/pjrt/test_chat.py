"""The chat example on small random models. tests/data/chat holds what transformers makes of them."""

import json
import shutil

import jax
import numpy as np
import pytest
from tokenizers import Tokenizer, models, pre_tokenizers

from dev import tiny_language_model as tiny
from examples.chat.checkpoint import ChatError, Config
from examples.chat.conversation import Conversation
from examples.chat.model import Model
from tests.pjrt.support import finish, start_python
from tests.support import DATA

TEMPLATE = (
    "{% for turn in messages %}{{ turn.role }} {{ turn.content }} {{ eos_token }} {% endfor %}assistant"
)
WORDS = ["?", "end", "user", "assistant", *(f"w{n}" for n in range(4, tiny.VOCABULARY))]


@pytest.fixture
def folder(tmp_path):
    """A whole model, whose tokens are words."""
    folder = tiny.write(tmp_path / "a model", "llama")
    tokenizer = Tokenizer(models.WordLevel({word: n for n, word in enumerate(WORDS)}, "?"))
    tokenizer.pre_tokenizer = pre_tokenizers.WhitespaceSplit()
    tokenizer.save(str(folder / "tokenizer.json"))
    settings = json.dumps({"chat_template": TEMPLATE, "eos_token": {"content": "end"}}, indent=1)
    (folder / "tokenizer_config.json").write_text(settings, "utf-8-sig", newline="\r\n")
    return folder


def jaxs_cpu(folder, context=32):
    return Model(folder, context, jax.devices("cpu")[0])


@pytest.mark.parametrize("family", tiny.CONFIGS)
def test_logits_across_both_devices_equal_those_of_transformers(devices, tmp_path, family):
    expected = np.load(DATA / f"chat/{family}.npy")
    with jax.default_device(devices.cpu):
        model = Model(tiny.write(tmp_path, family), 32)
        # A padded block, one token, a whole block and one more, a step back, and no room for a block.
        for length in (10, 11, 28, 20, 28):
            np.testing.assert_allclose(model.logits(tiny.TOKENS[:length]), expected[length - 1], atol=1e-4)
    assert model.costs["npu_macs"] >= 0.7 * (model.costs["npu_macs"] + model.costs["host_macs"])
    assert model.costs["host_dispatches"]
    assert devices.kernels()


@pytest.mark.parametrize("family", tiny.CONFIGS)
def test_both_spellings_of_a_configuration_agree(tmp_path, family):
    older = Config.read(tiny.write(tmp_path, family))
    shutil.copy(DATA / f"chat/{family}.json", tmp_path / "config.json")
    assert Config.read(tmp_path) == older


def test_a_later_turn_sees_the_earlier_ones_until_they_must_make_room(folder):
    def greedy(text):
        tokens = [WORDS.index(word) for word in text.split()]
        for _ in range(3):
            fresh.logits([0])
            tokens.append(int(fresh.logits(tokens).argmax()))
        return tokens[-3:]

    fresh, chat = jaxs_cpu(folder), Conversation(folder, jaxs_cpu(folder, context=20))
    first, second, third = (list(chat.reply(message, 3)) for message in ("w5 w6", "w7", "w8"))
    assert first == greedy("user w5 w6 end assistant")
    assert second == greedy(f"user w5 w6 end assistant {chat.text(first)} end user w7 end assistant")
    assert third == greedy(f"user w7 end assistant {chat.text(second)} end user w8 end assistant")
    with pytest.raises(ChatError, match="the prompt has 33 tokens"):
        list(chat.reply("w5 " * 30, 3))

    (folder / "generation_config.json").write_text(json.dumps({"eos_token_id": [first[1]]}))
    assert list(Conversation(folder, fresh).reply("w5 w6", 3)) == first[: first.index(first[1])]


def test_the_command_chats_alike_with_and_without_the_npu(folder, tmp_path):
    def start(*flags):
        words = ["-m", "examples.chat", "--model", folder, "--max_new_tokens=4", "--context=32", *flags]
        return start_python(*words, cache=tmp_path / "cache", CORALNPU_STATS_FORMAT="pretty")

    both, statistics = finish(start(), "\ufeffw5 w6\r\n\r\nw7\r\nexit\r\nw8\r\n")
    assert "(total)" in statistics
    assert finish(start("--cpu", "--prompt=w5 w6", "--prompt=w7")) == (both, "")
    assert [len(line.split()) for line in both.splitlines()] == [3, 5, 2, 5]


@pytest.mark.parametrize(
    ("file", "contents", "cause"),
    [
        ("config.json", None, "config.json: No such file"),
        ("config.json", "{", "config.json: .*line 1"),
        ("config.json", {"model_type": "gpt2"}, "model_type is gpt2"),
        ("config.json", {"attention_bias": True}, "attention_bias is not supported"),
        ("config.json", {"rope_parameters": {"rope_type": "yarn"}}, "yarn is not supported"),
        ("config.json", {"num_key_value_heads": 3}, "config.json: .*heads"),
        ("config.json", {"num_hidden_layers": 10**9}, "config.json: .*num_hidden_layers"),
        ("config.json", {"intermediate_size": 7}, "gate_proj.weight has the shape"),
        ("model.safetensors", None, "no safetensors file has"),
        ("model.safetensors", "cut short", "model.safetensors: "),
        ("tokenizer.json", "[]", "tokenizer.json: "),
        ("tokenizer_config.json", "{}", "has no chat template"),
        ("chat_template.jinja", "{% if", "chat_template.jinja: "),
    ],
)
def test_a_bad_model_is_refused_with_its_file(folder, file, contents, cause):
    if contents is None:
        (folder / file).unlink()
    elif isinstance(contents, dict):
        (folder / file).write_text(json.dumps(tiny.CONFIGS["llama"] | contents))
    else:
        (folder / file).write_text(contents)
    with pytest.raises(ChatError, match=cause):
        Conversation(folder, jaxs_cpu(folder))
