// A JupyterLab extension that highlights %%cuda cells and .cu files.
//
// It needs no build, and so no Node. JupyterLab loads an extension as a "module federation"
// container: `init` is given the modules that the page shares, and `get` returns the plugins.
(() => {
  const MIME_TYPE = "text/x-cuda";
  const CUDA_CELL = /^\s*%%cuda(\s|$)/;

  const words = (list) => new RegExp(`^(${list.trim().split(/\s+/).join("|")})\\b`);
  // The first that matches names the token. JupyterLab's own C++ grammar will not do: after
  // `asm volatile`, it takes strings for code and code for strings.
  const TOKENS = [
    ["comment", /^\/\/.*/],
    ["string", /^("(\\.|[^"\\])*"?|'(\\.|[^'\\])+')/],
    ["meta", /^(%%cuda\b.*|#\s*include\s*<.*?>|#\s*\w+)/],
    ["number", /^\.?\d([eEpP][+-]|[\w.'])*/],
    ["meta", words("__[a-z_]+__ threadIdx blockIdx blockDim gridDim warpSize")],
    [
      "keyword",
      words(`alignas alignof asm auto break case class const constexpr continue decltype default
        delete do else enum explicit extern false for friend goto if inline mutable namespace new
        noexcept nullptr operator private protected public return sizeof static static_assert
        struct switch template this true typedef typename union using virtual volatile while
        (const|reinterpret|static)_cast`),
    ],
    [
      "typeName",
      words(`void bool signed unsigned dim3 size_t u?int(\\d+|ptr)_t __half2? __nv_bfloat162?
        (u?(char|short|int|long)|float|double)[1-4]?`),
    ],
    ["variableName", /^\w+/],
    ["operator", /^[-+*/%=<>!&|^~?]/],
  ];

  const CUDA = {
    name: "cuda",
    languageData: {
      commentTokens: { line: "//", block: { open: "/*", close: "*/" } },
      indentOnInput: /^\s*\}$/,
    },
    startState: () => ({ inComment: false, depth: 0 }),
    token(stream, state) {
      if (state.inComment || stream.match("/*")) {
        state.inComment = !stream.match(/^.*?\*\//);
        if (state.inComment) stream.skipToEnd();
        return "comment";
      }
      const token = TOKENS.find(([, pattern]) => stream.match(pattern));
      if (!token) state.depth += { "{": 1, "}": -1 }[stream.next()] ?? 0;
      return token?.[0] ?? null;
    },
    indent: ({ depth }, line) => 2 * Math.max(depth - line.startsWith("}"), 0),
  };

  let sharedModules;

  async function shared(name) {
    const [module] = Object.values(sharedModules[name]);
    return (await module.get())();
  }

  async function makePlugin() {
    const { Compartment, EditorState, Prec } = await shared("@codemirror/state");
    const { LanguageSupport, StreamLanguage } = await shared("@codemirror/language");
    const { EditorExtensionRegistry, IEditorExtensionRegistry, IEditorLanguageRegistry } =
      await shared("@jupyterlab/codemirror");
    const cuda = new LanguageSupport(StreamLanguage.define(CUDA));

    // An editor takes the first language that it is given, so this one outranks the notebook's.
    function inCudaCells(source) {
      const slot = new Compartment();
      const languageOf = (text) => (CUDA_CELL.test(text) ? cuda : []);
      const followEdits = EditorState.transactionExtender.of(({ startState, newDoc }) => {
        const start = newDoc.sliceString(0, 100);
        const isInStep = CUDA_CELL.test(start) === (slot.get(startState) === cuda);
        return isInStep ? null : { effects: slot.reconfigure(languageOf(start)) };
      });
      return [Prec.highest(slot.of(languageOf(source))), followEdits];
    }

    function activate(app, languages, extensions) {
      const file = { name: "CUDA", displayName: "CUDA" };
      languages.addLanguage({ ...file, mime: MIME_TYPE, extensions: ["cu", "cuh"], support: cuda });
      app.docRegistry.addFileType({ ...file, mimeTypes: [MIME_TYPE], extensions: [".cu", ".cuh"] });
      extensions.addExtension({
        name: "labkit:cuda-cells",
        factory: ({ inline, model }) =>
          EditorExtensionRegistry.createImmutableExtension(
            inline ? inCudaCells(model.sharedModel.getSource()) : [],
          ),
      });
    }

    return {
      id: "labkit:cuda",
      description: "Highlights %%cuda cells and .cu files.",
      autoStart: true,
      requires: [IEditorLanguageRegistry, IEditorExtensionRegistry],
      activate,
    };
  }

  window._JUPYTERLAB ??= {};
  window._JUPYTERLAB.labkit = {
    init(modules) {
      sharedModules = modules;
    },
    async get() {
      const plugin = await makePlugin();
      return () => ({ __esModule: true, default: plugin });
    },
  };
})();
