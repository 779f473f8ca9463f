"""Size the whole model that a config describes."""

from modelid.errors import ModelIdError
from modelid.fields import format_params
from modelid.research.figure import Figure
from modelid.research.sizing import encoders
from modelid.research.sizing.config import Config
from modelid.research.sizing.network import Network
from modelid.research.sizing.stack import size_stack

_TEXT_SECTIONS = ("text_config", "llm_config", "language_config")
_ENCODER_SECTIONS = {
    "vision_config": "image",
    "img_processor": "image",
    "audio_config": "audio",
    "audio_processor": "audio",
    "qformer_config": "query",
    "perceiver_config": "query",
}
# For an encoder that its config names but does not describe: the size of Whisper-large's, or of a ViT-H.
_UNDESCRIBED_ENCODER = 650_000_000


def text_section(config: Config) -> Config:
    """The part of a config that describes its language model."""
    text = config.section(*_TEXT_SECTIONS)
    if text is None:
        implied = config.get("text_config_type")
        return config.overlay({"model_type": implied}) if implied else config
    # Either level can tie the head; the other then merely repeats its class's default.
    stated = [
        part.flag("tie_word_embeddings") for part in (config, text) if part.states("tie_word_embeddings")
    ]
    tied = {"tie_word_embeddings": any(stated)} if stated else {}
    return text.overlay({**tied, "architectures": None})


def size_model(config: Config) -> Figure[Network]:
    """The network, as derived; or as assumed, where the formulas do not know all of it.

    Raises:
        ModelIdError: A size is missing or makes no sense.
    """
    config = config.section("thinker_config") or config
    text = text_section(config)
    network = _size_part(text)
    doubts = (
        []
        if text.is_known
        else [f"counted as a standard transformer, as type {text.model_type!r} is new to modelid"]
    )
    if not config.section(*_TEXT_SECTIONS) and network.vocab and not text.states("hidden_size"):
        doubts.append("the config gives no sizes, so its class's defaults stand in")
    for key, medium in _ENCODER_SECTIONS.items():
        if (encoder := config.section(key)) is None:
            continue
        try:
            params = encoders.encoder_params(encoder)
            # A contrastive pair (CLIP) has no projector between its halves.
            params += encoders.projector_params(config, encoder, network.hidden) if network.cache else 0
        except ModelIdError:
            params = _UNDESCRIBED_ENCODER
            doubts.append(f"the config does not give the {medium} encoder's sizes")
        network = network.with_encoder(params, f"{medium} encoder ({format_params(params)})")
    if doubts:
        return Figure(network, "assumed", "; ".join(doubts))
    return Figure(network, "derived", "from the config's sizes")


def _size_part(config: Config) -> Network:
    if config.get("staged"):
        return encoders.size_staged(config)
    if config.get("patch_encoder") or config.get("waveform_encoder"):
        return encoders.size_encoder(config)
    if config.get("encoder_decoder") or config.flag("is_encoder_decoder"):
        return encoders.size_encoder_decoder(config)
    return size_stack(config)
