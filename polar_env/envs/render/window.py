"""The window of `render_mode="human"`."""

from matplotlib import pyplot

from polar_env.arrays import Array


class Window:
    """Shows frames for `render_mode="human"`. With no screen, Matplotlib's backend shows nothing."""

    def __init__(self, shape: tuple[int, ...]) -> None:
        self._figure = pyplot.figure(figsize=(shape[1] / 100, shape[0] / 100), dpi=100)
        self._axes = self._figure.add_axes((0, 0, 1, 1))

    def show(self, image: Array, seconds: float) -> None:
        self._axes.clear()
        self._axes.imshow(image)
        self._axes.set_axis_off()
        if self._figure.canvas.required_interactive_framework:
            self._figure.show()
            self._figure.canvas.draw_idle()
            self._figure.canvas.start_event_loop(seconds)

    def close(self) -> None:
        pyplot.close(self._figure)
