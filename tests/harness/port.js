// A bilinear grid_sample with zero padding, written from docs/formats.md: node port.js CASES RESULTS
const fs = require("fs");

const exported = JSON.parse(fs.readFileSync(process.argv[2], "utf8"));
const cases = exported.cases.map(({ id, arguments: { input, grid, mode, padding_mode, align_corners } }) => {
  if (mode !== "bilinear" || padding_mode !== "zeros") return { id, unsupported: "bilinear and zeros only" };
  const [batch, channels, height, width] = input.shape;
  const points = grid.shape[1] * grid.shape[2];
  const toPixel = (c, n) => (align_corners ? ((c + 1) / 2) * (n - 1) : ((c + 1) * n - 1) / 2);
  const data = [];
  for (let plane = 0; plane < batch * channels; plane++) {
    for (let point = 0; point < points; point++) {
      const at = 2 * (Math.floor(plane / channels) * points + point);
      const x = toPixel(Number(grid.data[at]), width);
      const y = toPixel(Number(grid.data[at + 1]), height);
      let sum = 0;
      for (const row of [Math.floor(y), Math.floor(y) + 1]) {
        for (const col of [Math.floor(x), Math.floor(x) + 1]) {
          if (row < 0 || row >= height || col < 0 || col >= width) continue;
          const weight = (1 - Math.abs(y - row)) * (1 - Math.abs(x - col));
          sum += weight * Number(input.data[(plane * height + row) * width + col]);
        }
      }
      data.push(sum);
    }
  }
  return { id, outputs: [{ value: { shape: [batch, channels, grid.shape[1], grid.shape[2]], data } }] };
});
fs.writeFileSync(process.argv[3], JSON.stringify({ format: "gridtruth-results", version: 1, cases }));
