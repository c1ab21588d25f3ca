// node replica.mjs <model>: a replica made of the built packages, which prints its address and names itself in a header.
// A request whose `x-hang` is its process id stops for good after 20 tokens, and says so, to be killed in mid-answer.
import { cpu } from '@tokenstep/backend-cpu';
import { createHandler, listen } from '@tokenstep/server';

/** @type {import('@tokenstep/core').Drafter} */
const drafter = {
  draft({ history, context }) {
    return history.length - (context.promptLength ?? 0) < 20 ? [] : new Promise(() => console.log('hung'));
  },
};
const handler = createHandler({
  models: { m: await cpu({ threads: 1 }).load(process.argv[2]) },
  configure: ({ request }) =>
    request.headers.get('x-hang') === String(process.pid) ? { drafter, draftLength: 1 } : {},
});

/** @param {Request} request */
async function named(request) {
  const response = await handler(request);
  response.headers.set('x-replica', String(process.pid));
  return response;
}
console.log(new URL((await listen(Object.assign(named, handler), { port: 0 })).url).host);
