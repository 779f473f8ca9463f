"""What memory estimates need to know about a network."""

from dataclasses import dataclass, replace

_PARAMS_PER_CUBED_LAYER = 12 * 128**2  # 12 × layers × hidden², with hidden = 128 × layers
_WIDEST_COMMON_KV = 5120  # Llama-2-13B; larger models share their KV heads


@dataclass(frozen=True)
class LayerCache:
    """What one attention layer keeps per sequence.

    Attributes:
        width: Elements per token, keys and values together.
        window: How many tokens it looks back, where that is limited.
        fixed_tokens: Its length, where the context does not set it (cross-attention to an image or audio).
    """

    width: int
    window: int | None = None
    fixed_tokens: int | None = None


@dataclass(frozen=True)
class Params:
    """Parameter counts, split as quantisers split them.

    Attributes:
        attention: Attention and state-space projections.
        unquantized: Embeddings, output head, norms, routers, and image and audio encoders.
    """

    attention: int = 0
    feed_forward: int = 0
    experts: int = 0
    unquantized: int = 0

    @property
    def total(self) -> int:
        return self.attention + self.feed_forward + self.experts + self.unquantized

    def __add__(self, other: "Params") -> "Params":
        return Params(
            self.attention + other.attention,
            self.feed_forward + other.feed_forward,
            self.experts + other.experts,
            self.unquantized + other.unquantized,
        )


@dataclass(frozen=True)
class Network:
    """The sizes of a network. Those of a multimodal model describe its language model.

    Attributes:
        active_params: What one token uses, in a mixture of experts; the embedding look-up is not counted.
        tied_head: The size of the output head, where it is the embedding table again.
        kv_heads: How many ways tensor parallelism can split the cache.
        state: Elements of recurrent state per sequence, over all layers.
        ffn: The feed-forward width that one token passes through.
        windows_are_known: False where the source does not say which layers have a sliding window.
    """

    params: Params
    active_params: int | None = None
    tied_head: int = 0
    layers: int = 0
    hidden: int = 0
    ffn: int = 0
    vocab: int = 0
    kv_heads: int = 1
    cache: tuple[LayerCache, ...] = ()
    state: int = 0
    max_context: int | None = None
    features: tuple[str, ...] = ()
    windows_are_known: bool = True

    def with_encoder(self, params: int, feature: str) -> "Network":
        """The network with an image or audio encoder in front."""
        total = self.params + Params(unquantized=params)
        return replace(self, params=total, features=(*self.features, feature))


def typical_network(params: int) -> Network:
    """A dense transformer of this size, with as large a cache as such models have."""
    layers = max(1, round((params / _PARAMS_PER_CUBED_LAYER) ** (1 / 3)))
    hidden = 128 * layers
    kv_width = min(hidden, _WIDEST_COMMON_KV)
    return Network(
        Params(feed_forward=params),
        layers=layers,
        hidden=hidden,
        ffn=4 * hidden,
        kv_heads=kv_width // 128,
        cache=(LayerCache(2 * kv_width),) * layers,
    )
