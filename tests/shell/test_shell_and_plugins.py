import os
import subprocess
import sys
from pathlib import Path

import pytest
from astropy.table import Table

from skies import saved, sky

PLUGIN = '''
from dataclasses import dataclass
from hetufinder.core.fields import option, options_of
from hetufinder.shell.tasks import task
from hetufinder.core.parsers import text

@dataclass(frozen=True)
class Greeting:
    whom: str = option("sky", text, "Whom to greet.")

@task(options_of(Greeting))
def greet(values):
    """Say hello."""
    print("hello", values.get("whom"))

def __getattr__(name):
    from hetufinder.output.writing import Format
    return Format(lambda path, catalogue: path.write_text(str(len(catalogue.table))), ".count")
'''
ENTRY_POINTS = """
[hetufinder.tasks]
greet = example:greet
broken = no_such_module:task
demo = example:greet
[hetufinder.formats]
count = example:count
"""


@pytest.fixture
def hetufinder():
    """The command, with an example package installed as pip leaves one."""
    Path("site/example-1.dist-info").mkdir(parents=True)
    Path("site/example.py").write_text(PLUGIN)
    Path("site/example-1.dist-info/METADATA").write_text("Name: example\nVersion: 1\n")
    Path("site/example-1.dist-info/entry_points.txt").write_text(ENTRY_POINTS)
    search_path = os.pathsep.join(filter(None, ["site", os.environ.get("PYTHONPATH")]))
    env = os.environ | {"PYTHONPATH": search_path, "IPYTHONDIR": "ipython"}

    def call(*words, typed=""):
        done = subprocess.run(
            [sys.executable, "-m", "hetufinder", *words],
            input=typed,
            capture_output=True,
            text=True,
            env=env,
        )
        assert "Traceback" not in done.stdout + done.stderr
        return done.stdout + done.stderr

    return call


def test_a_plugin_appears_everywhere_and_a_broken_one_breaks_nothing(hetufinder):
    usage = hetufinder("--help")
    assert (
        "Say hello." in usage
        and "no_such_module:task) is broken" in usage
        and "Simulate a field" in usage
    )
    Path("x.parset").write_text("[greet]\nwhom = parset")
    assert hetufinder("x.parset") == "hello parset\n"
    assert "hello shell" in hetufinder(typed="inp greet\nwhom = 'shell'\ngo\n")
    assert "is broken" in hetufinder("broken")
    hetufinder("process_image", saved(sky()), "formats=count", "catalogs=srl", "images=[]")
    assert Path("field_hetufinder/field.srl.count").read_text() == "4"


def test_the_shell(hetufinder):
    saved(sky())
    typed = """
        filename = 'field.fits'
        thresh_pix = 'high'
        inp process_image
        go
        thresh_pix = 50
        images = []
        go()
        tput mine.parset
        default
        print('reset', thresh_pix)
        tget mine.parset
        print('back', thresh_pix)
        inp(demo)
        print('its own', outdir, set(get_ipython().Completer.global_matches('thresh_p')))
    """
    shown = hetufinder(typed="\n".join(line.strip() for line in typed.splitlines()))
    assert (
        "! thresh_pix" in shown and "* filename" in shown and "Error: thresh_pix must be" in shown
    )
    assert (
        "reset 5.0" in shown
        and "back 50.0" in shown
        and "its own hetufinder_demo {'thresh_pix'}" in shown
    )
    assert (
        len(Table.read("field_hetufinder/field.srl.fits")) == 3
        and Path("process_image.last").exists()
    )
