"""OpenVINO's names pick the best device of their kind."""

import keel
import pytest
from apart import apart
from spied import AS_GPU, LIBRARY

NAMES = ("CPU", "cpu", "GPU", "gpu.0", "GPU.9", "AUTO", "AUTO:GPU,CPU", "AUTO:GPU.9")


def chosen(path, cache):
    def device(name):
        try:
            return keel.compile_model(path, name, {"CACHE_DIR": cache}).get_property("EXECUTION_DEVICES")[0]
        except keel.InputError as error:
            return None if f"no device '{name}'" in str(error) else str(error)

    return [device(name) for name in NAMES]


def test_names_of_kinds(core, layer, cache, devices, opencl, tmp_path):
    if devices - {"onednn", "cpu"} != {opencl} or not core.get_property(opencl, "FULL_DEVICE_NAME").startswith(
        ("cpu-", "pthread-")
    ):
        pytest.skip("the answers are those of a machine whose one device is PoCL's")
    host = "onednn" if "onednn" in devices else "cpu"
    assert chosen(layer.path, cache) == ["cl:0", "cpu", None, None, None, "cl:0", "cl:0", None]
    with_gpu, _ = apart(chosen, layer.path, cache, LD_PRELOAD=str(LIBRARY), **AS_GPU)
    assert with_gpu == [host, "cpu", "cl:0", "cl:0", None, "cl:0", "cl:0", None]
    without_opencl, _ = apart(chosen, layer.path, cache, OCL_ICD_VENDORS=str(tmp_path))
    assert without_opencl == [host, "cpu", None, None, None, host, host, None]
