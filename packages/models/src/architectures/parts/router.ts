import { invalidModel } from '../../errors';
import type { Route } from '../../plan/operations';
import type { WeightSource } from '../../plan/weights';
import type { Operations } from '../blueprint';
import type { Layer } from './layer';

/** How experts are chosen and weighed. With `isLinear`, the scores first go through a sigmoid. */
export type Routing = Pick<Route<WeightSource>, 'over' | 'isLinear' | 'bias' | 'groups' | 'chosenGroups' | 'scale'>;

/** What a family's settings may leave out of its sigmoid router. */
export interface RoutingDefaults extends Pick<Routing, 'groups' | 'chosenGroups' | 'scale'> {
  /** Whether the shares sum to 1 before they are scaled. Default: true in a folder, and false in a GGUF file. */
  readonly normalises?: boolean;
}

/** GGUF's number for a router with a sigmoid. */
const SIGMOID = 2;

/** Scores the experts for each row of `input`, and writes the buffers `choices` and `shares`. */
export function router(layer: Layer, routing: Routing, input = 'normed'): Operations {
  const experts = expertCount(layer);
  const count = layer.settings.count('chosenExperts');
  if (count > experts) throw invalidModel(layer.checkpoint.path, `chooses ${count} experts of ${experts}`);
  const weight = layer.weight('router', experts, layer.shape.hidden);
  const bias = layer.checkpoint.optional(`${layer.name('router')}.bias`, experts);
  const activation = routing.isLinear ? 'sigmoid' : undefined;
  return [
    { op: 'matmul', input, products: [{ weight, bias, activation, output: 'scores' }] },
    { op: 'route', input: 'scores', count, ...routing, choices: 'choices', output: 'shares' },
  ];
}

/** DeepSeek V3's way to route: a sigmoid, a bias that only steers the choice, and the best few groups of experts. */
export function sigmoidRouting(layer: Layer, defaults: RoutingDefaults = {}): Routing {
  const { checkpoint, settings } = layer;
  const hasBias = layer.has('routerBias');
  settings.allowOnly('routerKind', checkpoint.pick<number | string>(SIGMOID, 'sigmoid'));
  checkpoint.settings.allowOnly('topk_method', 'noaux_tc');
  const normalises = checkpoint.settings.flag(
    settings.key('normalisesShares'),
    defaults.normalises ?? checkpoint.kind === 'folder',
  );
  const groups = settings.count('expertGroups', defaults.groups ?? 1);
  return {
    over: normalises ? 'chosen' : 'all',
    isLinear: true,
    bias: hasBias ? layer.tensor('routerBias', expertCount(layer)) : undefined,
    groups,
    chosenGroups: settings.count('chosenGroups', Math.min(groups, defaults.chosenGroups ?? groups)),
    scale: settings.positive('sharesScale', defaults.scale ?? 1),
  };
}

/** How many experts a layer has. */
export function expertCount({ settings }: Layer): number {
  const roles = ['experts', 'routedExperts'] as const;
  return settings.count(roles.find((role) => settings.get(role) !== undefined) ?? 'localExperts');
}
