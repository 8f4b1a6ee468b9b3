"""One case of the trainmark on PYTHONPATH, taking turns: `MODEL FRAMEWORK`.

It prints where its package lies, and then answers each step count with samples and seconds.
"""

import sys

# That revision's own, which knows where its modules are.
from racing import warm_case

import trainmark

with warm_case(sys.argv[1], framework=sys.argv[2], warmup=3) as session:
    session.suspend(True)
    print(trainmark.__file__, flush=True)
    for line in sys.stdin:
        session.suspend(False)
        window = session.train(int(line))
        session.suspend(True)
        print(window.samples, window.seconds, flush=True)
    session.suspend(False)
