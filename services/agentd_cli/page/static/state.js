// What this tab shows, and its dealings with the server. All that a link should keep is after the #.

const token = new URLSearchParams(location.search).get("token");
const IN_THE_LINK = ["run", "tab", "step", "show", "search", "sort", "actor"];
const RETRY_MS = 1000;
const SILENCE_MS = 8000;

export const state = {
  view: {},
  frame: null, // the last that the server has sent
  folded: new Set(),
  first: 0, // the first row that is asked for
  isConnected: true,
  problem: "", // why the last action failed
  redraw: () => {},
};

function address(path, parameters) {
  return `${path}?${new URLSearchParams({ ...parameters, token })}`;
}

function withoutBlanks(view) {
  return Object.fromEntries(IN_THE_LINK.filter((key) => view[key]).map((key) => [key, view[key]]));
}

export function linkTo(view) {
  return `#${new URLSearchParams(withoutBlanks(view))}`;
}

export function linkWith(changes) {
  return linkTo({ ...state.view, ...changes });
}

/** Takes the view from the address. Gives whether another list is now shown. */
export function readLink() {
  const before = state.view;
  state.view = withoutBlanks(Object.fromEntries(new URLSearchParams(location.hash.slice(1))));
  const differs = (key) => before[key] !== state.view[key];
  if (differs("run")) Object.assign(state, { frame: null, folded: new Set(), problem: "" });
  const isAnotherList = IN_THE_LINK.some((key) => key !== "actor" && differs(key));
  if (isAnotherList) state.first = 0;
  return isAnotherList;
}

let source, timer;

/** Asks for the frames of the current view. A hidden tab asks for none, and so costs nothing. */
export function connect() {
  source?.close();
  clearTimeout(timer);
  if (document.hidden) return;
  const view = state.view;
  const rows = { first: state.first, count: 160, folded: [...state.folded].join(" ") };
  source = new EventSource(address("frames", { ...view, ...rows }));
  source.onerror = loseConnection;
  source.onmessage = ({ data }) => {
    clearTimeout(timer);
    timer = setTimeout(loseConnection, SILENCE_MS);
    const frame = JSON.parse(data);
    if (!frame) return;
    Object.assign(state, { frame: { ...frame, view }, isConnected: true });
    state.redraw();
  };
}

function loseConnection() {
  source.close();
  clearTimeout(timer);
  timer = setTimeout(connect, RETRY_MS);
  state.isConnected = false;
  state.redraw();
}

async function request(url, options) {
  try {
    return await (await fetch(url, options)).json();
  } catch {
    return { error: "The server did not answer. Is `agentd ui` still running?", isPassing: true };
  }
}

/** Sends an action. The controls around `element` are disabled until it is answered. */
export async function act(element, action) {
  const controls = element.closest("fieldset") ?? element;
  controls.disabled = true;
  const reply = await request(address("actions"), { method: "POST", body: JSON.stringify(action) });
  controls.disabled = false;
  state.problem = reply.error ?? "";
  state.redraw();
}

const loaded = new Map();

/** The latest answer from `path`, or null. It is asked for again once `version` has changed. */
export function load(path, parameters, version) {
  const url = address(path, parameters);
  if (loaded.get(path)?.url !== url) loaded.set(path, { url, answer: null });
  const entry = loaded.get(path);
  if (entry.version !== version && !entry.isBusy) {
    Object.assign(entry, { version, isBusy: true });
    request(url).then((answer) => {
      entry.answer = answer;
      state.redraw();
      setTimeout(() => {
        entry.isBusy = false;
        if (answer.isPassing) entry.version = null;
        state.redraw();
      }, RETRY_MS);
    });
  }
  return entry.answer;
}
