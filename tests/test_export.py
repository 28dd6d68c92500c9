"""The exported header compiles whatever a kernel's parameters and operation are called."""

import subprocess
from pathlib import Path

import pytest
from support import result

from pipeline.report import export


@pytest.mark.parametrize("standard", ["gnu++17", "c++20"])
def test_no_name_breaks_the_header(standard):
    reached_as = {name: f"{name}_" for name in ("bitand", "linux", "unix", "errno", "co_await", "typeof", "NULL")}
    reached_as |= {"default": "default__", "default_": "default_", "a-b": "a_b_", "a_b": "a_b", "2d": "_2d"}
    reached_as |= {"__LINE__": "p__LINE__", "_Pragma": "p_Pragma", "std": "std", "defined": "defined"}
    params = {name: number for number, name in enumerate(reached_as)} | {"TILE": 8, "EDOM": 9, "cap": -float("inf")}
    found = [result("k", 1, params=params, op=op, problem=op) for op in ("std", "a b", "a_b")]
    Path("tuned.h").write_text(export.as_header(export.winners(found)))
    checks = [f"static_assert(params.{member} == {params[name]});" for name, member in reached_as.items()]
    Path("main.cpp").write_text(f"""
        #include <cerrno>
        #include "tuned.h"
        constexpr auto params = tuned::std_::entries[0].params;
        {" ".join(checks)}
        static_assert(TILE == 16 && params.cap < -1e308 && tuned::a_b_::entries[0].kernel == "k");""")
    flags = [f"-std={standard}", "-DTILE=16", "-fsyntax-only", "-Wall", "-Wextra", "-Werror"]
    subprocess.run(["g++", *flags, "main.cpp"], check=True)


def test_a_winner_keeps_its_name_its_flags_and_what_ran():
    flag = "stated tolerance: c within rtol=0.01"
    found = result("auto", 1, shape_name="qkv\\", flags=[flag], ran="fast", ran_params={"tile": 8})
    (entry,) = export.winners([found])
    assert (entry["shape_name"], entry["flags"], entry["ran"]) == (
        "qkv\\",
        [flag],
        {"kernel": "fast", "params": {"tile": 8}},
    )
    assert f'// "qkv\\134; {flag}"' in export.as_header([entry])  # a last backslash would swallow the next line
