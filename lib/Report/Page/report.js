
// The report's data, and how the page names its parts.

const { report, notation, timeline, rankTimelines, deviceIds, deviceMemory } = data;

const kindColors = {
  all_reduce: "#d9622b",
  all_gather: "#2f7ed8",
  reduce_scatter: "#1f9e74",
  all_to_all: "#9a5cd0",
  permute: "#c99a06",
  broadcast: "#d1569b",
  send: "#5f8f99",
};

const collectiveLabel = (kind) => kindLabel(kind, kindColors[kind]);

/** The page names the program's main file once, and gives only the line of each place in it. */
const sourceFile = report.peak_location.match(/^(.+):\d+:\d+$/)?.[1];
const shorten = (text) => (sourceFile ? ` ${text}`.replaceAll(` ${sourceFile}:`, " line\u00a0").slice(1) : text);
