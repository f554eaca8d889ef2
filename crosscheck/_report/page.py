"""The parts of a self-contained HTML page. All text goes through `escape`, and there is no script."""

from base64 import b64encode
from collections.abc import Mapping
from html import escape
from io import BytesIO

import numpy as np

from crosscheck._core.text import one_line

_STYLE = """
:root { color-scheme: light dark; --line: #8884; --good: #1a7f37; --bad: #cf222e; }
body { font: 15px/1.45 system-ui, sans-serif; max-width: 72rem; margin: 2rem auto; padding: 0 1rem; }
h1 { font-size: 1.4rem; color: white; padding: .7rem 1rem; border-radius: .4rem; }
h1.passed { background: var(--good); } h1.failed { background: var(--bad); }
h2 { font-size: 1.15rem; margin-top: 2rem; } h3 { font-size: 1rem; margin: 0 0 .5rem; }
p, li, h3, dd { overflow-wrap: anywhere; } small, figcaption, dt { opacity: .75; }
.wide { overflow-x: auto; } table { border-collapse: collapse; }
th, td { border: 1px solid var(--line); padding: .3rem .7rem; text-align: left; }
th[scope=row] { white-space: nowrap; }
td.passed { background: #1a7f3722; } td.failed { background: #cf222e33; }
section { border: 1px solid var(--line); border-radius: .4rem; padding: 1rem; margin: 1rem 0; }
dl { display: grid; grid-template-columns: max-content 1fr; gap: .3rem 1rem; }
dd { margin: 0; white-space: pre-wrap; font: .85rem/1.6 monospace; }
.maps { display: grid; grid-template-columns: repeat(auto-fit, minmax(14rem, 1fr)); gap: 1rem; }
figure { margin: 0; } figcaption { font-size: .85rem; }
img { width: 100%; height: 13rem; image-rendering: pixelated; border: 1px solid var(--line); }
img.to-scale { height: auto; max-height: 28rem; object-fit: contain; border: 0; }
.key { display: inline-block; width: .8em; height: .8em; margin-right: .4em; }
pre { background: #8881; padding: .7rem; overflow-x: auto; font-size: .85rem; }
"""
_POLICY = "default-src 'none'; img-src data:; style-src 'unsafe-inline'"


def page(title: str, body: list[str]) -> str:
    head = (
        f'<meta charset="utf-8"><meta http-equiv="Content-Security-Policy" content="{_POLICY}">'
        '<meta name="viewport" content="width=device-width, initial-scale=1">'
        f"{tag('title', title)}<style>{_STYLE}</style>"
    )
    return "\n".join(
        ['<!doctype html>\n<html lang="en">', f"<head>{head}</head>", "<body>", *body, "</body></html>\n"]
    )


def tag(name: str, content: str, style: str = "") -> str:
    return (
        f'<{name} class="{style}">{escape(content)}</{name}>'
        if style
        else f"<{name}>{escape(content)}</{name}>"
    )


def listing(heading: str, lines: list[str]) -> str:
    items = "".join(tag("li", one_line(line)) for line in lines)
    return (tag("h2", heading) if heading else "") + f"<ul>{items}</ul>" if lines else ""


def definitions(facts: Mapping[str, str]) -> str:
    return f"<dl>{''.join(tag('dt', name) + tag('dd', content) for name, content in facts.items())}</dl>"


def figure(colours: np.ndarray, caption: str, *, to_scale: bool = False) -> str:
    from PIL import Image

    png = BytesIO()
    Image.fromarray(colours.astype(np.uint8)).save(png, "PNG")
    source, style = (
        f"data:image/png;base64,{b64encode(png.getvalue()).decode()}",
        ' class="to-scale"' * to_scale,
    )
    return f'<figure><img{style} src="{source}" alt="{escape(caption)}">{tag("figcaption", caption)}</figure>'
