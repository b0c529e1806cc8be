"""The comparison as an SVG: a group of bars for each figure, scaled to the longest in the group."""

from html import escape

from rig.report import COMPARED, look_up, quantity
from rig.tools import Json

COLOURS = {"berth": "#0b6bcb", "nomad": "#7a8794", "kubelet": "#b4bdc6"}
WIDTH, LEFT, LONGEST_BAR, ROW = 720, 80, 540, 18


def chart(result: Json) -> str:
    parts, y = [], 8
    for figure, title, unit in COMPARED:
        values = {host: value for host in COLOURS
                  if (value := look_up(result["figures"], f"{host}.{figure}")) is not None}
        if len(values) < 2 or figure == "rss_all":
            continue
        y += ROW
        parts.append(f'<text x="12" y="{y}" font-weight="bold">'
                     f'{escape(title.format(**result["sizes"]))}</text>')
        for host, value in values.items():
            y += ROW
            length = max(LONGEST_BAR * value / max(values.values()), 1)
            parts += [f'<text x="{LEFT - 8}" y="{y}" text-anchor="end">{host}</text>',
                      f'<rect x="{LEFT}" y="{y - 11}" width="{length:.1f}" height="13" '
                      f'fill="{COLOURS[host]}"/>',
                      f'<text x="{LEFT + length + 6:.1f}" y="{y}">{quantity(value, unit)}</text>']
        y += 10
    return "\n".join([
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{y + 4}" '
        'font-family="sans-serif" font-size="12" fill="#1c2630">',
        '<rect width="100%" height="100%" fill="white"/>', *parts, "</svg>\n"])
