"""Real models' greedy answers through `quern run`, against transformers'."""

import subprocess

import pytest
import torch
import transformers

from model_logits import UNROUNDED

DENSE = "HuggingFaceTB/SmolLM2-135M-Instruct"
EXPERTS = "ibm-granite/granite-3.1-1b-a400m-instruct"
NEAR_TIE = 0.05  # between two logits
PROMPTS = [
    "Why is the sky blue?",
    "Write a Python function that reverses a string.",
    "What is the capital of Australia?",
    "Explain what a prime number is to a child.",
    "Translate into French: the weather is lovely today.",
    "Give me three tips for sleeping better.",
    "What is 17 times 23? Show your work.",
    "Write a short poem about the sea.",
    "¿Cuál es el río más largo del mundo?",
    "Summarize this:\n\nThe meeting moved to Tuesday, since two people were ill and the room was taken.",
]
FEW_PROMPTS = [PROMPTS[0], PROMPTS[1], PROMPTS[8]]
SYSTEM = "Be brief."  # in place of Granite's own, which is long and has the date


def greedy_answers(name, prompts, length, system=None):
    """transformers' own, computed as one batch. Each is followed by its starts that lose a near tie."""
    tokenizer = transformers.AutoTokenizer.from_pretrained(name, padding_side="left")
    model = transformers.AutoModelForCausalLM.from_pretrained(name, dtype=torch.float32)
    opening = [{"role": "system", "content": system}] if system else []
    chats = [[*opening, {"role": "user", "content": prompt}] for prompt in prompts]
    inputs = tokenizer.apply_chat_template(chats, add_generation_prompt=True, padding=True, return_tensors="pt")
    outputs = model.generate(
        **inputs, do_sample=False, max_new_tokens=length, output_logits=True, return_dict_in_generate=True
    )
    best = torch.stack(outputs.logits, dim=1).topk(2)

    answers = {}
    for row, tokens in enumerate(outputs.sequences[:, inputs["input_ids"].shape[1] :].tolist()):
        ties = torch.nonzero(best.values[row, :, 0] - best.values[row, :, 1] < NEAR_TIE).flatten().tolist()
        others = [[*tokens[:at], best.indices[row, at, 1].item()] for at in ties]
        answers[prompts[row]] = tokenizer.batch_decode([tokens, *others], skip_special_tokens=True)
    return answers


def assert_same_answer(quern, name, prompt, answers, *flags):
    def reply(*more):
        command = [quern, "run", name, "-p", prompt, "--temp", "0", *flags, *more]
        result = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, text=True, timeout=300)
        assert result.returncode == 0, result.stderr
        return result.stdout

    answer, *other_starts = answers[prompt]
    assert answer
    assert reply(*UNROUNDED) in (answer, answer + "\n")

    by_default = reply()
    assert by_default in (answer, answer + "\n") or by_default.startswith(tuple(other_starts))


@pytest.fixture(scope="module")
def dense_answers():
    return greedy_answers(DENSE, PROMPTS, 32)


@pytest.fixture(scope="module")
def expert_answers():
    return greedy_answers(EXPERTS, FEW_PROMPTS, 20, SYSTEM)


@pytest.mark.parametrize("prompt", PROMPTS, ids=range(len(PROMPTS)))
def test_a_dense_model_gives_transformers_greedy_answer(quern, dense_answers, prompt):
    assert_same_answer(quern, DENSE, prompt, dense_answers, "-n", "32")


@pytest.mark.parametrize("prompt", FEW_PROMPTS, ids=range(len(FEW_PROMPTS)))
def test_a_mixture_of_experts_gives_transformers_greedy_answer(quern, expert_answers, prompt):
    assert_same_answer(quern, EXPERTS, prompt, expert_answers, "-n", "20", "-c", "256", "-sys", SYSTEM)
