// Finds the rows that some words mean. Each row is a list of phrases, such as "batch 32" and "fp32".
const NUMBER = /^\d+(\.\d+)*$/;

function normalised(text) {
  return text.toLowerCase()
    .replace(/(\d),(?=\d{3}\b)/g, "$1")
    .replace(/(^|\s)--([\w-]+)/g, (_, space, flag) => space + flag.replaceAll("-", " "))
    .replace(/\bbatch[ _]size\b/g, "batch")
    .replace(/\b\d+(\.\d+)?e-\d+\b/g, (number) => String(Number(number)))
    .replace(/[= \t]+/g, " ");
}

// A function from a query to a test of each row's index. Notes are searched only for words that no phrase has.
function rowFinder(phrases, notes) {
  const texts = phrases.map((each) => normalised(each.join("\n")).replaceAll(", ", "\n"));
  const noteTexts = notes.map((each) => normalised(each.join("\n")));
  const literal = (word) => word.replace(/[.*+?^${}()|[\]\\]/g, "\\$&");
  const pattern = (source) => new RegExp(source, "u");
  const isIn = (where, source) => { const found = pattern(source); return where.some((text) => found.test(text)); };
  const START = "(?<![\\p{L}\\p{N}])";
  const END = "(?![\\p{L}\\p{N}])";
  // 32 is neither in fp32 nor in 320, but 2.13 is in 2.13.0.
  const whole = (number) => `(?<!\\S)${literal(number)}(?!\\d)`;
  const noun = (word) => `${START}${literal(word.replace(/(?<=..)s$/, ""))}\\p{L}*`;
  const before = (word, number) => `${noun(word)} ${number ? whole(number) : "\\d+(?![\\d.]*\\p{L})"}`;
  const after = (word, number) => `${number ? whole(number) : "(?<!\\S)\\d+"} ${noun(word)}`;

  // The word that a number belongs to, as the rows use it: "batch 32", "2 devices", or the flag's "devices 2".
  function pairing(left, number, right) {
    if (left && isIn(texts, `${before(left, number)}(?!\\S)`)) return [-1, before(left, number)];
    if (right && isIn(texts, after(right))) return [1, after(right, number)];
    if (left && isIn(texts, before(left))) return [-1, before(left, number)];
    if (left && isIn(texts, after(left))) return [-1, after(left, number)];
    return [0, whole(number)];
  }

  // A whole word if any row has it, so that node-a is not node-ab. Or else one that is still being typed.
  function lookup(word) {
    const start = (/^[\p{L}\p{N}]/u.test(word) ? START : "") + literal(word);
    const begun = start + (/\d$/.test(word) ? "(?!\\d)" : "");
    const tries = [[texts, `(?<!\\S)${literal(word)}(?!\\S)`], [texts, start + END], [texts, begun], [noteTexts, begun]];
    return tries.find(([where, source]) => isIn(where, source)) ?? tries[0];
  }

  return (query) => {
    const words = normalised(query).split(/,?\s+|,$/).filter(Boolean);
    const isWord = (word) => word && !NUMBER.test(word) && word;
    const tests = [];
    words.forEach((word, index) => {
      if (!word || !NUMBER.test(word)) return;
      const [side, source] = pairing(isWord(words[index - 1]), word, isWord(words[index + 1]));
      tests.push([texts, source]);
      words[index] = words[index + side] = null;
    });
    tests.push(...words.filter(Boolean).map(lookup));
    const patterns = tests.map(([where, source]) => [where, pattern(source)]);
    return (index) => patterns.every(([where, found]) => found.test(where[index]));
  };
}
