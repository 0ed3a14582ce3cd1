import json

from tests.recorded import CASES, RECORD, summary

lines = [f"{json.dumps(name)}: {json.dumps(summary(case))}" for name, case in CASES.items()]
RECORD.write_text("{\n" + ",\n".join(lines) + "\n}\n")
