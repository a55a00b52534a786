"""Writes the bytes that each of several Pythons saves for the tests' Lambda functions.

python tools/generate_lambda_bytecode.py python3.6 python3.7 ... python3.13
"""

import json
import subprocess
import sys
from pathlib import Path

SUPPORT = Path(__file__).parents[1] / "tests" / "support"
DUMP = """
import base64, json, marshal, sys
codes = [compile(sys.stdin.read(), "samples.py", "exec")]
for code in codes:
    codes += [inner for inner in code.co_consts if hasattr(inner, "co_code")]
named = [code for code in codes if code.co_name.isidentifier() and code.co_name != "enclosed"]
dumps = {code.co_name: base64.b64encode(marshal.dumps(code)).decode() for code in named}
json.dump({"%d.%d" % sys.version_info[:2]: dumps}, sys.stdout)
"""

if __name__ == "__main__":
    source, found = (SUPPORT / "lambda_samples.py").read_bytes(), {}
    for python in sys.argv[1:]:
        found |= json.loads(subprocess.check_output([python, "-c", DUMP], input=source))
    (SUPPORT / "lambda_bytecode.json").write_text(json.dumps(found, indent=1) + "\n", "utf-8")
