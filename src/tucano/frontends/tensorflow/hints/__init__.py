"""OpHints: marks on a graph that say which of its regions are one op.

The names here tell that a graph has any, without loading the rest.
"""

# The attribute that the marks of one hint share.
UUID = "_tflite_function_uuid"
# On a stub: the operand positions that are really supplied.
INPUT_INDICES = "_tflite_input_indices"
# The attribute of an outlined body that holds its `Outlined`.
OUTLINED = "_tucano_hint"
# The function in which recurrent stubs keep their regions.
ORIGINALS = "TucanoHintedRegions"
LSTM = "UnidirectionalSequenceLstm"
RNN = "UnidirectionalSequenceRnn"
