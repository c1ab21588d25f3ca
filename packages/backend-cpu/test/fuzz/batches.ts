// Batches that keep the rules, for any plan.
import type { Plan, VariantChanges } from '@tokenstep/models';
import type { NativeChunk, NativeProgram } from '@tokenstep/native';
import type { Dice } from '../../../../test/support/dice';

const DRAW = { temperature: 0.8, topK: 3, topP: 0.9, minP: 0.1, seed: 1, completion: 0 };

interface Line {
  position: number;
  pages: number[];
  from?: number;
  replay: number;
}

/** Continues and forks a few sequences. Pages and states are never reused. */
export class BatchMaker {
  private readonly lines: Line[] = [];
  private numbers = 0;

  constructor(
    private readonly dice: Dice,
    private readonly plan: Plan,
    private readonly limits: Pick<NativeProgram, 'pageTokens' | 'journalRows'>,
  ) {}

  /** A batch of the model's rows. With `steps`, they are greedy chunks, and no sequence goes on from them. */
  main(lengths: readonly number[], steps?: number): NativeChunk[] {
    const earlier = [{ position: 0, pages: [], replay: 0 }, ...this.lines.slice(-3)];
    return Array.from({ length: 1 + this.dice.below(3) }, () => {
      const [chunk, next] = this.chunk(this.dice.pick(earlier), steps ? 1 : this.dice.pick(lengths), 'main', steps);
      if (!steps) this.lines.push(next);
      return chunk;
    });
  }

  head(): NativeChunk[] {
    return this.lines.slice(-2).map((line) => this.chunk(line, 1, 'mtp')[0]);
  }

  /** For variant 0, which some chunks belong to. */
  changes(): VariantChanges {
    const { dice, plan } = this;
    const noise = (length: number) => new Float32Array(length).map(() => dice.below(21) / 50 - 0.2);
    const small = [...plan.weights.entries()].filter(
      ([, { slabs, rows, columns }]) => slabs === 1 && rows + columns < 1e4,
    );
    const lowRanks = Array.from({ length: small.length > 0 ? 4 : 0 }, () => {
      const [[weight, { rows, columns }], rank] = [dice.pick(small), dice.pick([1, 16, 67])];
      return { weight, matrix: '', rank, scale: 0.5, down: noise(rank * columns), up: noise(rows * rank) };
    });
    const { snapshots, outputStart } = plan.entries.main;
    const points = Object.values(snapshots).filter(
      ({ after, buffer }) => after <= outputStart && plan.buffers[buffer] < 1e4,
    );
    const steerings = (points.length > 0 ? [dice.pick(points)] : []).map((point) => ({
      ...point,
      layer: 0,
      vector: noise(plan.buffers[point.buffer]),
    }));
    return { lowRanks, steerings };
  }

  private snapshots(entry: string, rows: number, outputRows: number): NativeChunk['snapshots'] {
    const { snapshots, outputStart } = this.plan.entries[entry];
    const all = Object.values(snapshots);
    if (all.length === 0 || !this.dice.oneIn(3)) return [];
    const snapshot = this.dice.pick(all);
    const most = snapshot.after > outputStart ? outputRows : rows;
    return most > 0 ? [{ ...snapshot, rows: 1 + this.dice.below(most) }] : [];
  }

  private chunk(
    { position, from, replay, ...line }: Line,
    rows: number,
    entry: string,
    steps = 0,
  ): [NativeChunk, Line] {
    const { dice, plan } = this;
    const { pageTokens, journalRows } = this.limits;
    const pages = line.pages.slice(0, Math.floor(position / pageTokens));
    const copyFrom = line.pages.at(pages.length);
    while (pages.length * pageTokens < position + Math.max(rows, steps)) pages.push(this.numbers++);
    const state = {
      from,
      replay,
      to: this.numbers++,
      journal: entry === 'main' && !steps && rows <= journalRows && !dice.oneIn(3),
      spare: steps ? this.numbers++ : undefined,
    };
    const width = plan.buffers[plan.entries[entry].output];
    // Every group uses the same numbers, and a window lists no more than it must.
    const lists = plan.cacheGroups.flatMap((group) => {
      if (group.kind === 'state') return [];
      const firstPage = group.kind === 'window' ? Math.floor(Math.max(0, position + 1 - group.window) / pageTokens) : 0;
      return { firstPage, pages: Int32Array.from(pages.slice(firstPage)), copyFrom };
    });
    const outputCounts = plan.entries[entry].isBidirectional ? [0, rows, rows] : [0, 1, 1, rows, dice.below(rows + 1)];
    const outputs = Array.from({ length: steps ? 1 : dice.pick(outputCounts) }, () => ({
      logits: steps || dice.oneIn(4) ? undefined : new Float32Array(width),
      scan: steps || dice.oneIn(3) ? { topK: Math.min(width, dice.pick([1, 3, 40])), sums: dice.oneIn(2) } : undefined,
    }));
    const tokens = Int32Array.from({ length: rows }, () => dice.below(dice.oneIn(4) ? 1 : 8));
    const kept = state.journal ? 1 + dice.below(rows) : rows;
    const end = position + kept;
    const variant = dice.oneIn(3) ? 0 : undefined;
    return [
      {
        variant,
        tokens,
        earlierTokens: new Int32Array(Math.min(position, plan.entries[entry].lookBack ?? 0)).map(() => dice.below(8)),
        position,
        pages: lists,
        draw: steps ? { ...DRAW, history: new Int32Array(Math.min(position + 1, 64)) } : undefined,
        state,
        outputs,
        snapshots: steps ? [] : this.snapshots(entry, rows, outputs.length),
      },
      {
        position: end,
        pages: pages.slice(0, Math.ceil(end / pageTokens)),
        from: state.to,
        replay: state.journal ? kept : 0,
      },
    ];
  }
}
