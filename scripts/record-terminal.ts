// Records a real rollout on a pseudo-terminal, and writes the README's picture of it.
import { once } from 'node:events';
import { cpSync } from 'node:fs';
import { join } from 'node:path';
import { sandboxImages as images } from '../test/support/images.js';
import { deleteNamespace, kubectl } from '../test/support/kubectl.js';
import { cliPath, projectRoot } from '../test/support/paths.js';
import { pawlOk } from '../test/support/pawl.js';
import { writeFile } from '../test/support/scratch.js';
import { type Cell, Screen } from '../test/support/screen.js';
import { setStage } from '../test/support/stage.js';
import { spawnOnTerminal } from '../test/support/terminal.js';

interface Frame {
  atMs: number;
  lines: Cell[][];
}

const [columns, rows] = [104, 24];
const [cellWidth, lineHeight, margin] = [8.4, 19, 16];
const colours: Record<number, string> = { 2: '#8b949e', 31: '#f47067', 32: '#57ab5a', 33: '#daaa3f', 36: '#39c5cf' };
/** No frame is shown for longer, except the last. */
const maxFrameMs = 1000;
const lastFrameMs = 4000;

async function record(args: string[], cwd: string): Promise<Frame[]> {
  const sized = ['sh', '-c', `stty cols ${columns} rows ${rows} && exec "$@"`, 'sh'];
  const env = { ...process.env, TERM: 'xterm', NO_COLOR: '' };
  const child = spawnOnTerminal([...sized, process.execPath, cliPath, ...args], { cwd, env });
  const screen = new Screen(columns, rows);
  const frames: Frame[] = [];
  const show = (text: string) => {
    screen.write(text);
    frames.push({ atMs: performance.now(), lines: structuredClone(screen.cells) });
  };
  show(`$ pawl ${args.join(' ')}\n`);
  child.stdout.setEncoding('utf8').on('data', show);
  const [code] = await once(child, 'close');
  if (code !== 0) throw new Error(`pawl ended with ${code}:\n${screen.text()}`);
  return frames;
}

function spansOf(line: Cell[]): string {
  const runs: (Cell & { at: number })[] = [];
  line.forEach((cell, at) => {
    const last = runs.at(-1);
    if (last && last.bold === cell.bold && last.colour === cell.colour) last.char += cell.char;
    else runs.push({ ...cell, at });
  });
  const span = ({ char, bold, colour, at }: (typeof runs)[number]) => {
    const style = `${bold ? ' font-weight="bold"' : ''}${colour ? ` fill="${colours[colour]}"` : ''}`;
    const text = char.replaceAll('&', '&amp;').replaceAll('<', '&lt;');
    return `<tspan x="${(at * cellWidth).toFixed(1)}"${style}>${text}</tspan>`;
  };
  return runs.map(span).join('');
}

/** The frames stand below each other, and an animation moves them past the window. */
function toSvg(frames: Frame[]): string {
  const width = Math.round(columns * cellWidth) + 2 * margin;
  const height = Math.max(...frames.map(({ lines }) => lines.length)) * lineHeight + margin;
  const texts = [...new Set(frames.flatMap(({ lines }) => lines.map(spansOf)))].filter(Boolean);
  let totalMs = 0;
  const starts = frames.map(({ atMs }, index) => {
    const start = totalMs;
    const next = frames[index + 1];
    totalMs += next ? Math.min(next.atMs - atMs, maxFrameMs) : lastFrameMs;
    return start;
  });
  const move = (percent: number, index: number) => `${percent.toFixed(2)}%{transform:translateY(${-index * height}px)}`;
  const keyframes = [...starts.map((ms, index) => move((100 * ms) / totalMs, index)), move(100, frames.length - 1)];
  const use = (line: Cell[], row: number) =>
    line.length > 0 ? `<use href="#l${texts.indexOf(spansOf(line))}" y="${(row + 1) * lineHeight}"/>` : '';
  return [
    `<svg xmlns="http://www.w3.org/2000/svg" width="${width}" height="${height}" viewBox="0 0 ${width} ${height}"`,
    `font-family="ui-monospace,Menlo,Consolas,'DejaVu Sans Mono',monospace" font-size="14" fill="#e6edf3">`,
    '<title>pawl upgrades a StatefulSet, one pod at a time</title>',
    `<style>text{white-space:pre}#film{animation:play ${(totalMs / 1000).toFixed(1)}s step-end infinite}`,
    `@keyframes play{${keyframes.join('')}}</style><defs>`,
    ...texts.map((spans, index) => `<text id="l${index}" xml:space="preserve">${spans}</text>`),
    `</defs><rect width="${width}" height="${height}" rx="8" fill="#0d1117"/><g id="film">`,
    ...frames.map(
      ({ lines }, index) => `<g transform="translate(${margin} ${index * height + 10})">${lines.map(use).join('')}</g>`,
    ),
    '</g></svg>\n',
  ].join('\n');
}

async function recordUpgrade(dir: string, namespace: string): Promise<Frame[]> {
  cpSync(join(projectRoot, 'examples/charts/store'), join(dir, 'store'), { recursive: true });
  const metric = { port: 'http', path: '/_status/vars', name: 'ranges_underreplicated', equals: 0 };
  writeFile(dir, 'policy.yaml', { gates: [{ metric }] });
  writeFile(dir, 'values.yaml', { catchUpSeconds: 6 });
  const apply = ['apply', 'orders', './store', '-n', namespace, '-f', 'values.yaml'];
  await pawlOk(apply, { cwd: dir });
  return record([...apply, '--set', `image=${images.busybox2}`, '--rollout', 'policy.yaml'], dir);
}

const { services, cleanUp } = await setStage();
try {
  await kubectl(['create', 'namespace', 'db']);
  const frames = await recordUpgrade(services.dir, 'db').finally(() => deleteNamespace('db'));
  writeFile(projectRoot, 'docs/images/terminal.svg', toSvg(frames));
} finally {
  await cleanUp();
}
