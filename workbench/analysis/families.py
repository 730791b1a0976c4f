"""What an op is, whatever this release of tt-metal calls it."""

import re
from collections.abc import Callable

import pandas as pd

COMPUTE, MOVEMENT, MANIPULATION, COLLECTIVE, HOST, OTHER = (
    "Compute", "Data movement", "Tensor manipulation", "Collective", "Host", "Other"
)  # fmt: skip

# A device log numbers its ops, and the number says nothing about the op.
NAMELESS = r"Op [0-9]+"

RENAMED = {
    "optimizedconv": "Conv2d",
    "optimizedconvnew": "Conv2d",
    "conv": "Conv2d",
    "eltwisebinary": "Binary",
    "eltwisebinarybroadcast": "Binary",
    "binaryng": "Binary",
    "eltwiseunary": "Unary",
    "unaryng": "Unary",
    "maxpool": "Pool2D",
    "maxpoolnew": "Pool2D",
    "minimalmatmul": "Matmul",
    "reshapeview": "Reshape",
    "upsample": "Upsample",
    "scaleddotproductattention": "SDPA",
    "scaleddotproductattentiondecode": "SdpaDecode",
    "embedding": "Embeddings",
    "where": "Ternary",
    "unpad": "Slice",
}

# Words, not whole names, so that an op new to tt-metal lands in its place. The first match wins.
CATEGORY_WORDS = (
    (HOST, r"\(torch\)"),
    (COMPUTE, r"matmul|rmsallgather|postcombine|sdpa|attention|^eltwise"),
    (COLLECTIVE, r"allgather|reducescatter|allreduce|alltoall|^(all)?broadcast|^(send|recv)|async$"),
    (COLLECTIVE, r"reducetoroot|^dispatch$|combine$|pointtopoint"),
    (MOVEMENT, r"^(move|copy|clone|halo|reshard|sharded)$|tosharded|shardedto|cache|withhalo"),
    (MANIPULATION, r"reshape|transpose|permute|slice|concat|split|repeat|fold|tilize|typecast|pad$|^pad"),
    (MANIPULATION, r"heads|^nlp|^convert|^fill|gather|scatter|downsample"),
    (COMPUTE, r"conv|binary|unary|ternary|bcast|pool|sample|norm|softmax|reduce|argmax|accumul|intimg"),
    (COMPUTE, r"embedding|topk|bincount|cumsum|ffn|sort|sampling|^moreh|dropout|prod$"),
)


# What engineers call the ops whose names do not say it.
PLAIN_WORDS = (
    (r"^Ring.*SDPA", "ring attention"),
    (r"(?i)sdpa", "attention"),
    (r"^IntImg$", "integral image"),
)


def explained(name: str) -> str:
    """The op's name for a sentence: `RingJointSDPADeviceOperation (ring attention)`."""
    words = next((words for pattern, words in PLAIN_WORDS if re.search(pattern, family(name))), None)
    return f"{name} ({words})" if words else name


def family(name: str) -> str:
    """`Matmul` for `MatmulDeviceOperation` and `tt::operations::primary::Matmul` alike."""
    if re.fullmatch(NAMELESS, name):
        return "Op"
    short = re.sub(r"(?<=\w)(DeviceOperation|Operation|Op)$", "", name.strip().rsplit("::", 1)[-1]) or name
    return RENAMED.get(short.lower(), short)


def category(name: str) -> str:
    word = family(name).lower().replace("_", "")
    return next((kind for kind, words in CATEGORY_WORDS if re.search(words, word)), OTHER)


def families(names: pd.Series) -> pd.Series:
    return _by_distinct(names, family)


def categories(names: pd.Series) -> pd.Series:
    return _by_distinct(names, category)


def _by_distinct(names: pd.Series, function: Callable[[str], str]) -> pd.Series:
    codes, distinct = pd.factorize(names)
    kinds, few = pd.factorize(distinct.str.replace(f"^{NAMELESS}$", "Op 0", regex=True))
    values = pd.array([function(name) for name in few], dtype="str").take(kinds)
    return pd.Series(values.take(codes, allow_fill=True), index=names.index)
