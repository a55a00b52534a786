"""A user's vocabulary, in the form that the task libraries' tokenizers read."""

from __future__ import annotations

import json
import re
import unicodedata
from collections.abc import Sequence
from pathlib import Path

from tucano import ops
from tucano.errors import UsageError, context, listing, suggestion
from tucano.formats.tflite.metadata import BERT_INPUTS, MetadataEditor
from tucano.ir import Model, Note, Op, Value

# All but the characters of words, in any script: RE2's \w is only ASCII.
_DELIMITER = r"[^\pL\pM\pN_']+"
_NOT_IN_RE2 = re.compile(r"\(\?<?[=!]|\\[1-9]")
# The regex tokenizer needs these two tokens by these names. Keras has its own.
_SPECIAL = {
    "<PAD>": ("", "[PAD]", "<pad>"),
    "<UNKNOWN>": ("[UNK]", "<UNK>", "<unk>", "<OOV>", "<oov>"),
}
_BERT_NEEDS = "[CLS]", "[SEP]", "[UNK]"
_WORDS_OF_ROLES = {"mask": "mask", "segment_ids": "segment|type", "ids": "id|token|word"}
_LARGEST_ID = 2**24


def attach_vocabulary(
    model: Model,
    editor: MetadataEditor,
    path: Path,
    delimiter: str | None,
    bert_inputs: Sequence[str] | None,
) -> None:
    """For BERT's tokenizer if the model has three inputs, and else for the regex tokenizer."""
    keys, name = model.signatures[0].input_keys, f"{path.stem}.txt"
    is_bert = len(keys) == len(BERT_INPUTS)
    if delimiter is not None if is_bert else bert_inputs is not None:
        flag = "--token-delimiter" if is_bert else "--bert-inputs"
        cause = f"{flag} does not apply to a model with {len(keys)} input(s)"
        raise UsageError(cause, f"Leave {flag} out.")
    with context(file=path):
        ids = _read_ids(path, may_have_ids=not is_bert)
    roles = _bert_roles(keys, bert_inputs) if is_bert else ["ids"]
    with context(file=path):
        ids = _within(ids, _embedding_rows(model.main.inputs[roles.index("ids")]), model.notes)
        lines = _bert_lines(ids, model.notes) if is_bert else _regex_lines(ids, model.notes)
    if is_bert:
        replaced = editor.tokenize_as_bert(roles, name)
    else:
        replaced = editor.tokenize_by_regex(_checked(delimiter), name)
        model.notes += _on_punctuation(ids) if delimiter is None else []
    for old in replaced:
        model.associated_files.pop(old, None)
    model.associated_files[name] = "".join(f"{line}\n" for line in lines).encode()


def bert_role(key: str) -> str:
    """Which of `BERT_INPUTS` an input's name tells, or nothing."""
    patterns = _WORDS_OF_ROLES.items()
    return next((role for role, words in patterns if re.search(words, key.lower())), "")


def _read_ids(path: Path, *, may_have_ids: bool) -> dict[str, int]:
    """From a JSON object, or from a line for each token, which its id may follow."""
    try:
        text = path.read_bytes().decode("utf-8-sig")
        found = json.loads(text) if path.suffix == ".json" else _ids_of_lines(text, may_have_ids)
    except (OSError, ValueError, RecursionError) as error:
        raise UsageError(f"the vocabulary cannot be read: {error}") from error
    is_mapping = isinstance(found, dict) and found
    if not is_mapping or not all(type(i) is int and 0 <= i < _LARGEST_ID for i in found.values()):
        remedy = "Give a token on each line, or a .json object of tokens and their ids."
        raise UsageError("it is no vocabulary", remedy)
    return dict(found)


def _ids_of_lines(text: str, may_have_ids: bool) -> dict[str, int]:
    lines = re.split(r"\r?\n", text.rstrip("\r\n")) if text.strip() else []
    pairs = [re.fullmatch(r"(\S+)[ \t](\d{1,9})", line) for line in lines if line]
    if may_have_ids and all(pairs):
        return {pair[1]: int(pair[2]) for pair in pairs if pair}
    return {token: i for i, token in enumerate(lines)}


def _within(ids: dict[str, int], rows: int | None, notes: list[Note]) -> dict[str, int]:
    """A Keras tokenizer lists every word, whatever its `num_words`. A later id fails the lookup."""
    if rows is None or (largest := max(ids.values())) < rows:
        return ids
    message = f"the vocabulary's ids reach {largest}, and the embedding has only {rows} rows"
    if min(ids.values()) >= rows:
        raise UsageError(message, "Give the vocabulary that the model was trained with.")
    notes.append(Note("warning", f"{message}, so the later tokens count as unknown"))
    return {token: i for token, i in ids.items() if i < rows}


def _on_punctuation(ids: dict[str, int]) -> list[Note]:
    """Where the default delimiter cannot give the tokens that the model was trained on."""
    words = [token for token in ids if token[:1] not in "<["]
    if split := [word for word in words if not all(map(_is_in_words, word))]:
        message = (
            f"the tokenizer splits at punctuation, and never finds {len(split)} token(s) such as"
            f" {split[0]!r}: say what lies between tokens with --token-delimiter"
        )
        return [Note("warning", message)]
    if ids.get("") == 0 and not any("'" in word for word in words):
        message = 'Keras reads "it\'s" as "its", and the app has to remove punctuation too'
        return [Note("notice", message)]
    return []


def _is_in_words(character: str) -> bool:
    return character in "_'" or unicodedata.category(character)[0] in "LMN"


def _regex_lines(ids: dict[str, int], notes: list[Note]) -> list[str]:
    if spaced := [token for token in ids if re.search(r"[ \r\n]", token)]:
        cause = f"the tokenizer cannot read tokens with spaces, such as {spaced[0]!r}"
        raise UsageError(cause, "Give a vocabulary of single words.")
    words = [token for token in ids if token[:1] not in "<["]
    if any(map(str.islower, words)) and all(word == word.lower() for word in words):
        message = "the vocabulary is in lower case, and the app has to put its text in lower case"
        notes.append(Note("notice", message))
    for special, others in _SPECIAL.items():
        known = next((token for token in (special, *others) if token in ids), None)
        if known is None:
            notes.append(Note("notice", f"the vocabulary has no {special}, which gets the id 0"))
        ids = {special: 0 if known is None else ids[known]} | ids
    return [f"{token} {i}" for token, i in ids.items() if token]


def _bert_lines(ids: dict[str, int], notes: list[Note]) -> list[str]:
    if missing := [token for token in _BERT_NEEDS if token not in ids]:
        cause = f"BERT's tokenizer needs {listing(missing)}, which the vocabulary lacks"
        raise UsageError(cause, "Give the model's WordPiece vocabulary.")
    if any(re.fullmatch("[A-Z][a-z]+", token) for token in ids):
        message = "the task libraries put text in lower case, and this vocabulary is for cased text"
        notes.append(Note("warning", message))
    # An id is the number of its line, and blank lines do not count.
    tokens = {i: token for token, i in ids.items() if token.strip() and "\n" not in token}
    return [tokens.get(i, f"[blank{i}]") for i in range(max(ids.values()) + 1)]


def _bert_roles(keys: list[str], named: Sequence[str] | None) -> list[str]:
    """For each input, which of `BERT_INPUTS` it is."""
    if named is None:
        roles = list(map(bert_role, keys))
    elif unknown := [name for name in named if name not in keys]:
        raise UsageError(f"there is no input {unknown[0]!r}", suggestion(unknown[0], keys))
    else:
        by_key = dict(zip(named, BERT_INPUTS, strict=False))
        roles = [by_key.get(key, "") for key in keys]
    if sorted(roles) != sorted(BERT_INPUTS):
        cause = f"it is unclear which of {listing(keys)} are the ids, the mask and the segments"
        raise UsageError(cause, "Name them with --bert-inputs IDS,MASK,SEGMENTS.")
    return roles


def _checked(delimiter: str | None) -> str:
    if delimiter is None:
        return _DELIMITER
    try:
        # Python lacks RE2's Unicode classes. The tokenizer never gets past an empty match.
        plain = re.compile(re.sub(r"\\[pP](\{\w+\}|\w)", "a", delimiter))
        is_usable = not _NOT_IN_RE2.search(delimiter) and not plain.match("")
    except re.error:
        is_usable = False
    if not is_usable:
        cause = f"{delimiter!r} is no RE2 pattern for one or more characters"
        raise UsageError(cause, "Leave --token-delimiter out to split at all but words.")
    return delimiter


def _embedding_rows(ids: Value) -> int | None:
    """Of the table that the input is looked up in, if the way there is plain."""
    pending = [ids]
    for value in pending:
        for op in value.users:
            if isinstance(op, ops.EmbeddingLookup) and op.ids is value:
                return _fixed(op.x.shape[0])
            if isinstance(op, ops.Gather) and op.indices is value and op.axis == 0:
                return _fixed(op.x.shape[0])
            if _keeps_ids(op) and op.output not in pending:
                pending.append(op.output)
    return None


def _keeps_ids(op: Op) -> bool:
    """Keras selects another id only for a negative one."""
    if isinstance(op, ops.SelectV2):
        test = op.operands[0].producer
        return isinstance(test, ops.Less) and test.y.uniform == 0
    return isinstance(op, ops.Cast | ops.View)


def _fixed(size: object) -> int | None:
    return size if isinstance(size, int) else None
