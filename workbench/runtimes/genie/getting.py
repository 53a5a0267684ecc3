"""Where a newcomer gets the SDK and a bundle for their chip. Workbench downloads neither.

The names and commands are those of the packages qai-hub-models and qai-hub-models-cli 0.65.0.
"""

from workbench.inventory.facts import Facts
from workbench.inventory.verdicts import qnn_verdict
from workbench.runtimes.genie import GENIE
from workbench.runtimes.runtime import Instructions, Route
from workbench.setups.setup import Backend

_SDK = "2.51.0.260929"
_SDK_URL = f"https://softwarecenter.qualcomm.com/api/download/software/sdks/Qualcomm_AI_Runtime_Community/All/{_SDK}/v{_SDK}.zip"
WHERE_SDK_IS = f"Qualcomm publishes it at {_SDK_URL}"

_READY = {
    60: "qualcomm-snapdragon-x-elite",
    69: "qualcomm-snapdragon-8-elite-for-galaxy",
    77: "qualcomm-qcs9075",
    82: "qualcomm-qcs8275",
    87: "qualcomm-snapdragon-8-elite-gen5-for-galaxy",
    88: "qualcomm-snapdragon-x2-elite",
}
"""AI Hub's names for the chips on which it has measured Qwen3-0.6B with Genie, by QNN's soc_model."""
_EXPORTED = {39: "qualcomm-sa8295p", 52: "qualcomm-sa8775p"}
"""The others on which it has measured Llama-3.2-1B, whose licence does not let it publish the bundles."""
_UNTRIED = {
    30: "qualcomm-snapdragon-888",
    35: "qualcomm-snapdragon-778g",
    36: "qualcomm-snapdragon-8gen1",
    43: "qualcomm-snapdragon-8gen2",
    57: "qualcomm-snapdragon-8gen3",
    67: "qualcomm-sa7255p",
    78: "qualcomm-qcm6690",
    86: "qualcomm-snapdragon-7gen4",
    93: "qualcomm-qcs6490",
    103: "qualcomm-snapdragon-8-elite-extreme-gen6",
    113: "qualcomm-snapdragon-8-elite-gen6",
}
"""The rest that AI Hub compiles for."""


def route(facts: Facts) -> Route:
    is_ready = facts.soc_model.value in _READY
    return Route(
        runtime=GENIE,
        backend=Backend.NPU,
        title="Genie on the NPU",
        cost="Under an hour: the QAIRT SDK and a ready bundle. No compiler."
        if is_ready
        else "A few hours: the QAIRT SDK, and a bundle that you export with an AI Hub account. No compiler.",
        verdict=qnn_verdict(facts),
        uses_qnn=True,
        get_model=_bundle(facts),
    )


def bundle_command(facts: Facts) -> str | None:
    """The command that gets a bundle for this chip, once its tools are installed. None if AI Hub lacks the chip."""
    number = facts.soc_model.value or 0
    if chip := _READY.get(number):
        return f"qai-hub-models fetch qwen3_0_6b --runtime genie --precision w4a16 --chipset {chip} --output-dir bundle"
    if chip := (_EXPORTED | _UNTRIED).get(number):
        options = f"--checkpoint DEFAULT_W4 --runtime genie --chipset {chip} --output-dir bundle"
        return f"qai-hub-models export llama_v3_2_1b_instruct {options}"
    return None


def _bundle(facts: Facts) -> Instructions:
    number, chip, command = facts.soc_model.value, facts.soc.value or "this chip", bundle_command(facts)
    install = "pip install qai-hub-models-cli"
    then = "The model is the folder under bundle/ that has genie_config.json."
    if not command:
        arch = facts.htp_arch.value or "the same"
        text = (
            f"Qualcomm AI Hub does not list {chip}. A bundle for another chip with the {arch} NPU may load. "
            "These commands list its chips and its language models, with no account."
        )
        return Instructions(text, (install, "qai-hub-models chipsets", "qai-hub-models models --llm"))
    if number in _READY:
        text = f"Qualcomm AI Hub has Qwen3-0.6B ready for {chip}, with no account. {then}"
        return Instructions(text, (install, command))
    text = (
        f"No ready bundle is known for {chip}, so AI Hub compiles Llama-3.2-1B for it. That takes 2 to 3 hours, much "
        "memory, Python 3.10 to 3.13, and two accounts. API_TOKEN is under Account > Settings at "
        "https://workbench.aihub.qualcomm.com. Accept the model's licence at "
        f"https://huggingface.co/meta-llama/Llama-3.2-1B-Instruct before you log in there. {then}"
    )
    doubt = "" if number in _EXPORTED else " Qualcomm has published no result of this model on this chip."
    commands = (
        "pip install qai-hub-models",
        "qai-hub-models install llama_v3_2_1b_instruct",
        "qai-hub configure --api_token API_TOKEN",
        "hf auth login",
        command,
    )
    return Instructions(text + doubt, commands)
