"""The `.cu` files, and the constants that they share with Python."""

from pathlib import Path

from handwire_kernels import color_layout, crop_layout, mask_layout, network_layout, pose_layout

SOURCE_FOLDER = Path(__file__).parent
# No fused multiply-add: floats then round as they do in Numba.
NVCC_OPTIONS = ["-std=c++17", "-fmad=false"]


def source_text(file_name: str) -> str:
    """Return the file's text, preceded by every whole-number constant of the layouts."""
    constants = [
        f"#define {name} ({value})\n"
        for layout in (color_layout, crop_layout, mask_layout, network_layout, pose_layout)
        for name, value in vars(layout).items()
        if name.isupper() and isinstance(value, int)
    ]
    text = (SOURCE_FOLDER / file_name).read_text(encoding="utf-8")
    return f'{"".join(constants)}#line 1 "{file_name}"\n{text}'
