import type { Service } from '../generation/job';
import { chatCompletions } from './chat';
import { completions } from './completions';
import { countTokens, messages } from './messages';
import { listModels, showModel } from './models';
import { responses } from './responses';
import { embeddings, rerankDocuments } from './retrieval';
import { detokenize, tokenize } from './tokenize';

interface Route {
  readonly method: 'GET' | 'POST';
  /** Whether it needs no API key. */
  readonly isPublic?: boolean;
  readonly answer: (service: Service, request: Request) => Response | Promise<Response>;
}

const ROUTES = new Map<string, Route>([
  ['/v1/chat/completions', { method: 'POST', answer: chatCompletions }],
  ['/v1/completions', { method: 'POST', answer: completions }],
  ['/v1/responses', { method: 'POST', answer: responses }],
  ['/v1/messages', { method: 'POST', answer: messages }],
  ['/v1/messages/count_tokens', { method: 'POST', answer: countTokens }],
  ['/v1/embeddings', { method: 'POST', answer: embeddings }],
  ['/v1/rerank', { method: 'POST', answer: rerankDocuments }],
  ['/tokenize', { method: 'POST', answer: tokenize }],
  ['/detokenize', { method: 'POST', answer: detokenize }],
  ['/v1/models', { method: 'GET', answer: listModels }],
  ['/metrics', { method: 'GET', answer: ({ metrics, roster }) => metrics.toResponse(roster) }],
  ['/health', { method: 'GET', isPublic: true, answer: health }],
]);

export function findRoute(path: string): Route | undefined {
  const name = /^\/v1\/models\/(.+)$/.exec(path)?.[1];
  return name ? { method: 'GET', answer: (service) => showModel(service, name) } : ROUTES.get(path);
}

function health({ roster }: Service): Response {
  roster.checkReady();
  return Response.json({ status: 'ok' });
}
