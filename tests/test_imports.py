import subprocess
import sys
from graphlib import TopologicalSorter

import grimp


def test_no_module_imports_itself_by_way_of_others():
    """Imports inside functions and under TYPE_CHECKING count too."""
    packages = ("sonder", "sonder_cluster", "sonder_policies", "sonder_envs")
    graph = grimp.build_graph(*packages, cache_dir=None)
    imports = {name: graph.find_modules_directly_imported_by(name) for name in graph.modules}
    order = list(TopologicalSorter(imports).static_order())
    assert order.index("sonder.runs.folder") < order.index("sonder.workflows.base")


def test_what_checks_a_commands_input_imports_nothing_slow():
    program = """
import sys, sonder.cli, sonder.workflows.resume
import sonder.experiments.emote_study.plan, sonder.experiments.cooperation_study.plan
print(*{"torch", "ray", "matplotlib", "scipy.stats"} & {*sys.modules}, end="")
"""
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == ""
