"""Profile lines, written with the format strings of ggml's Hexagon backend. No NPU has printed these."""

MHZ = 1000


def op(name, tensors, shape, usec, kernel="----", start=0, session="HTP0"):
    timing = f"usec {usec} cycles {usec * MHZ} start {start % 2**32} mhz {MHZ:.1f}"
    fields = f"{name}|{tensors}|{shape}|q4_0 x f32 -> f32|1152:2359296 x 8192:8192 -> 8192:8192|{kernel}"
    return f"0.01.234.567 D ggml-hex: {session} profile-op {fields}|{timing}\n"


def one_pass(tokens, layers=2, matmul_us=100, first_cycle=2**32 - 50_000):
    """As in llama.cpp, the last layer's feed-forward part and the output work on the last token alone."""
    kernel = "hmx-tiled nhvx 4 vtcm 8000000" if tokens > 1 else "hvx-tiled nhvx 4 vtcm 80000"
    ops = []
    for n in range(layers):
        late = 1 if n == layers - 1 else tokens
        ops += [
            ("RMS_NORM+MUL", f"l_out-{n - 1} x blk.{n}.attn_norm.weight -> attn_norm-{n}", f"64:{tokens}", 5, "----"),
            ("MUL_MAT", f"blk.{n}.attn_q.weight x attn_norm-{n} -> Qcur-{n}", _shape(tokens), matmul_us, kernel),
            ("MUL_MAT", f"cache_k_l{n} (view) x Qcur-{n} -> kq-{n}", "64:256:4:1 x 64:8:4:1 -> 256:8:4:1", 10, kernel),
            ("MUL_MAT", f"blk.{n}.ffn_up.weight x ffn_norm-{n} -> ffn_up-{n}", _shape(late), matmul_us, kernel),
        ]
    ops.append(("MUL_MAT", "output.weight x result_norm -> result_output", _shape(1), 30, "hvx-tiled nhvx 4 vtcm 8"))
    lines, elapsed = [], 0
    for name, tensors, shape, usec, kind in ops:
        lines.append(op(name, tensors, shape, usec, kind, first_cycle + elapsed * MHZ))
        elapsed += usec + 1
    timing = f"usec {elapsed} cycles {elapsed * MHZ} start {first_cycle} mhz {MHZ:.1f}"
    return f"ggml-hex: HTP0 profile-op OPBATCH|----|n-ops {len(ops)}|----|----|----|{timing}\n" + "".join(lines)


def answer(prompt_tokens=30, decoded=3, **options):
    return one_pass(prompt_tokens, **options) + one_pass(1, **options) * decoded


def _shape(tokens):
    return f"2048:6144 x 2048:{tokens} -> 6144:{tokens}"
