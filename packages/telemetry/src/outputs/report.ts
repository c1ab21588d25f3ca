import { exp, type Phase } from '@tokenstep/core';
import type { PhaseSlice, TokenRecord } from '../observer';
import { formatProfile } from './table';
import { titleOf, type Trace, type TracedGeneration } from './trace';

/** The entropy, in nats, that gets the strongest colour. */
const HOTTEST = 6;

const STYLE = `
:root { color-scheme: light dark; font: 15px/1.5 system-ui, sans-serif; }
body { max-width: 54rem; margin: 1.5rem auto; padding: 0 1rem; }
h1 { font-size: 1.25rem; margin: 0; overflow-wrap: anywhere; }
h2 { font-size: 1rem; margin: 1.25rem 0 0.4rem; }
pre { font-size: 0.85rem; margin: 0; overflow-x: auto; }
.text { white-space: pre-wrap; overflow-wrap: anywhere; line-height: 1.9; margin: 0.5rem 0; }
.note, summary { font-size: 0.85rem; opacity: 0.8; }
.token { position: relative; padding: 0.15em 0; background: hsl(18 100% 55% / calc(var(--heat, 0) * 0.75)); }
.draft { border-bottom: 2px solid #1a9c5b; }
.correction { border-bottom: 2px dotted #d33; }
[data-tip]:hover { outline: 1px solid; }
[data-tip]:hover::after { content: attr(data-tip); position: absolute; z-index: 1; top: 110%; left: 0; padding: 0.4rem 0.6rem;
  white-space: pre; font: 0.8rem/1.4 monospace; color: #fff; background: #222; border-radius: 4px; pointer-events: none; }
.timeline { display: grid; grid-template-columns: max-content 1fr; gap: 2px 0.75rem; font-size: 0.8rem; align-items: center; }
.timeline svg { width: 100%; height: 14px; background: #8881; }
.timeline rect { fill: #3b74d9; stroke: #3b74d9; stroke-width: 0.3px; vector-effect: non-scaling-stroke; }
.axis { grid-column: 2; display: flex; justify-content: space-between; }`;

/**
 * A trace as one HTML page with no scripts and nothing to load: each generation's text coloured by entropy, with
 * alternatives on hover and drafts marked, then its timeline and its profile. The text needs `includeContent`, and the
 * colours need `signals`.
 */
export function formatReport(trace: Trace): string {
  const dropped =
    trace.dropped > 0 ? `<p class="note">The trace was full, and lacks ${trace.dropped} records.</p>` : '';
  return `<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<meta name="viewport" content="width=device-width">
<title>tokenstep report</title>
<style>${STYLE}
</style>
${trace.generations.map(section).join('\n')}${dropped}
</html>
`;
}

function section({ generation, slices, tokens, profile }: TracedGeneration): string {
  const prompt = profile?.content?.prompt;
  const scale = [0, 2, 4, 6].map(
    (nats) => `<span class="token" style="--heat:${heat(nats)}">&ensp;${nats}&ensp;</span>`,
  );
  const drafts = '&emsp;<span class="draft">accepted draft</span>&emsp;<span class="correction">corrected draft</span>';
  return `<section>
<h1>${escape(titleOf(generation))}</h1>
${prompt ? `<details><summary>Prompt</summary><p class="text">${escape(prompt)}</p></details>` : ''}
<p class="text output">${tokens.map(tokenSpan).join('')}</p>
<p class="note">Entropy in nats: ${scale.join('')}${generation.speculation ? drafts : ''}</p>
<h2>Timeline</h2>
${timeline(slices, profile?.totalMs ?? slices.at(-1)?.endMs ?? 0)}
${profile ? `<h2>Profile</h2>\n<pre>${escape(formatProfile(profile))}</pre>` : ''}
</section>`;
}

function tokenSpan(token: TokenRecord): string {
  const { origin, signals, content } = token;
  const attributes = `class="token ${origin}" style="--heat:${heat(signals?.entropy ?? 0)}"`;
  return `<span ${attributes} data-tip="${escape(tip(token))}">${escape(content?.text ?? '\u25aa')}</span>`;
}

function heat(entropy: number): string {
  return Math.min(1, entropy / HOTTEST).toFixed(2);
}

function tip({ index, signals, content }: TokenRecord): string {
  const heading = `token ${index}${signals ? `, entropy ${signals.entropy.toFixed(2)}, margin ${signals.margin.toFixed(2)}` : ''}`;
  if (!content) return heading;
  const { token: chosen, text, logprob, alternatives } = content;
  const isListed = logprob === undefined || alternatives.some(({ token }) => token === chosen);
  const lines = (isListed ? alternatives : [...alternatives, { token: chosen, text, logprob }]).map((each) => {
    const percent = (100 * exp(each.logprob)).toFixed(1).padStart(5);
    return `${each.token === chosen ? '>' : ' '}${percent}% ${JSON.stringify(each.text)}`;
  });
  return [heading, ...lines].join('\n');
}

/** One lane for each phase, in which a unit is a millisecond. */
function timeline(slices: readonly PhaseSlice[], totalMs: number): string {
  const lanes = new Map<Phase, string>();
  for (const { phase, startMs, endMs } of slices) {
    const bar = `<rect x="${startMs.toFixed(3)}" width="${(endMs - startMs).toFixed(3)}" height="1"/>`;
    lanes.set(phase, (lanes.get(phase) ?? '') + bar);
  }
  const box = `viewBox="0 0 ${totalMs.toFixed(3)} 1" preserveAspectRatio="none"`;
  const rows = Array.from(lanes, ([phase, bars]) => `<span>${escape(phase)}</span><svg ${box}>${bars}</svg>\n`);
  const marks = [0, 1, 2, 3, 4].map((quarter) => `<span>${((totalMs * quarter) / 4).toFixed(0)} ms</span>`);
  return `<div class="timeline">\n${rows.join('')}<div class="axis">${marks.join('')}</div></div>`;
}

/** Safe both as text and inside a quoted attribute. A parser would drop a raw NUL and change a raw carriage return. */
function escape(text: string): string {
  return text.replace(/[&<>"'\r\0]/g, (character) => `&#${character.charCodeAt(0)};`);
}
