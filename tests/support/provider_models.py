"""Small models for the tests of the execution provider."""

import json

import numpy as np
import onnx

OPSETS = '["" : 21, "ai.onnx.ml" : 3, "com.microsoft" : 1, "local" : 1]'
# It doubles a tensor, and Keel has no rule for it.
ON_HOST = "ai.onnx.ml.Scaler<offset=[0.0], scale=[2.0]>"


def parse(text, **constants):
    model = onnx.parser.parse_model(f"<ir_version: 10, opset_import: {OPSETS}> model {text}")
    model.graph.initializer.extend(onnx.numpy_helper.from_array(value, name) for name, value in constants.items())
    return model


def whole_numbers(*shape, seed=0):
    """Their sums and products are exact in any order."""
    return np.random.default_rng(seed).integers(-4, 5, shape).astype(np.float32)


def cache_update():
    """One row of a cache changes in each run."""
    return parse("""(float[1,N,64] past, float[1,1,64] row, int64[1,1,2] place) => (float[1,N,64] present) {
        present = ScatterND(past, place, row) }""")


def write_decoder(folder, shares_buffers):
    """A language model of one layer, as GenAI's builder lays one out."""
    words, width, heads = 50, 32, 2
    random = np.random.default_rng(0)
    shapes = {"table": (words, width), "head": (width, words), **{name: (width, width) for name in ("wq", "wk", "wv")}}
    model = parse(
        f"""(int64[B,S] input_ids, int64[B,T] attention_mask, float[B,{heads},P,16] past_key_0,
             float[B,{heads},P,16] past_value_0)
        => (float[B,S,{words}] logits, float[B,{heads},Q,16] present_key_0, float[B,{heads},Q,16] present_value_0)
        <int64[1] axis = {{1}}, int64 one = {{1}}> {{
            seen = ReduceSum<keepdims=0>(attention_mask, axis)
            last = Sub(seen, one)
            lengths = Cast<to=6>(last)
            sizes = Shape(attention_mask)
            size = Gather(sizes, one)
            total = Cast<to=6>(size)
            x = Gather(table, input_ids)
            q = MatMul(x, wq)
            k = MatMul(x, wk)
            v = MatMul(x, wv)
            mixed, present_key_0, present_value_0 =
                com.microsoft.GroupQueryAttention<num_heads={heads}, kv_num_heads={heads}>(
                    q, k, v, past_key_0, past_value_0, lengths, total)
            y = Add(x, mixed)
            logits = MatMul(y, head)
        }}""",
        **{name: random.normal(0, 0.3, shape).astype(np.float32) for name, shape in shapes.items()},
    )
    onnx.save(model, folder / "model.onnx")
    decoder = {
        "filename": "model.onnx",
        "session_options": {"provider_options": []},
        "head_size": 16,
        "hidden_size": width,
        "num_attention_heads": heads,
        "num_key_value_heads": heads,
        "num_hidden_layers": 1,
        "inputs": {"past_key_names": "past_key_%d", "past_value_names": "past_value_%d"},
        "outputs": {"present_key_names": "present_key_%d", "present_value_names": "present_value_%d"},
    }
    described = {"type": "llama", "vocab_size": words, "context_length": 16, "eos_token_id": 0, "pad_token_id": 0}
    search = {"max_length": 16, "min_length": 16, "past_present_share_buffer": shares_buffers}
    config = {"model": described | {"decoder": decoder}, "search": search}
    (folder / "genai_config.json").write_text(json.dumps(config))
