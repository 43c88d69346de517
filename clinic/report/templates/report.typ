// The PDF: a page for each lesion. content.py says what `report` holds.
#let report = json(bytes(sys.inputs.report))

#let (ink, muted, rule, accent) = ("#17202a", "#59636e", "#d5dae0", "#1f5673").map(rgb)
#let tones = (
  refer: (rgb("#a3241c"), rgb("#fbefed")),
  clear: (accent, rgb("#edf4f8")),
  unsure: (rgb("#7d5600"), rgb("#fdf6e4")),
)

#let small(body) = text(7pt, fill: muted, body)
#let caps(body) = text(6.3pt, fill: muted, tracking: 0.4pt, upper(body))
#let section(title, body) = block(below: 5.5mm, {
  block(width: 100%, stroke: (bottom: 0.5pt + rule), inset: (bottom: 1.4mm), below: 2mm, sticky: true, caps(title))
  body
})

// Users' text: each line runs in its own direction, and a word too long for a line is broken.
#let typed(value) = {
  show regex("[!-~\p{Latin}\p{Greek}\p{Cyrillic}]{14,}"): word => box(word.text.clusters().map(box).join())
  let starts-rtl = regex("^[^\p{L}]*[\p{Arabic}\p{Hebrew}\p{Syriac}\p{Thaana}]")
  for line in value.split(regex("\r\n|\r|\n")) {
    block(spacing: 0.6em, {
      set text(dir: if starts-rtl in line { rtl } else { ltr })
      align(left, par(line))
    })
  }
}

#let masthead = {
  grid(
    columns: (1fr, auto),
    align: horizon,
    text(14pt, weight: "bold", fill: accent, report.title),
    if report.simulated != none {
      box(fill: rgb("#ffc43d"), radius: 1mm, inset: (x: 2.5mm, y: 1.8mm), strong(report.simulated))
    },
  )
  block(above: 3mm, stroke: (top: 1pt + accent, bottom: 0.5pt + rule), inset: (y: 2.5mm), grid(
    columns: (1.7fr, 1.3fr, auto, auto, 1.2fr),
    column-gutter: 5mm,
    align: top,
    ..report.identity.map(fact => stack(
      spacing: 1.6mm, caps(fact.label), strong(typed(fact.value)), small(typed(fact.detail)),
    )),
  ))
}

#let statement(said, leading) = {
  let (colour, ground) = tones.at(said.tone)
  grid.cell(fill: if leading { ground } else { rgb("#f5f6f8") }, stroke: (left: 2.5pt + colour), inset: 3mm, {
    caps(said.label)
    block(above: 2.2mm, below: 2.2mm, text(if leading { 12pt } else { 10pt }, weight: "bold", fill: colour, said.value))
    for detail in said.details { typed(detail) }
  })
}

#let ranking(scores) = {
  grid(
    columns: (auto, 1fr, auto), column-gutter: 2mm, row-gutter: 2.1mm, align: (left, horizon, right),
    ..scores.map(score => (
      score.label,
      block(width: 100%, height: 1.8mm, fill: rgb("#e9edf1"), block(width: score.share * 100%, height: 100%, fill: accent)),
      score.value,
    )).flatten(),
  )
  block(above: 2.4mm, small(report.prior))
}

#let facts(list, label-width) = grid(
  columns: (label-width, 1fr), column-gutter: 3mm, row-gutter: 2.2mm,
  ..list.map(fact => (
    text(fill: muted, fact.label),
    { typed(fact.value); if fact.detail != "" { small(typed(fact.detail)) } },
  )).flatten(),
)

#let picture(figure, room) = block(breakable: false, {
  let wide = image(figure.jpeg, width: room, alt: figure.title)
  let is-tall = measure(wide).height > room
  block(below: 1.6mm, if is-tall { image(figure.jpeg, height: room, alt: figure.title) } else { wide })
  text(7pt, strong(figure.title)) + if room < 35mm { linebreak() } else { " " } + small(figure.caption)
})

#let gallery(figures, room, across) = {
  let gutter = 2mm
  let narrow = (room + gutter) / across - gutter
  grid(
    columns: (narrow,) * across, column-gutter: gutter, row-gutter: 3mm,
    ..figures.map(figure => if figure.wide {
      grid.cell(colspan: across, picture(figure, room))
    } else { picture(figure, narrow) }),
  )
}

#let lesion-page(lesion, width, for-pictures) = {
  grid(
    columns: (auto, 1fr), column-gutter: 4mm,
    heading(text(12pt, lesion.title)), text(12pt, typed(lesion.site)),
  )
  for caution in report.cautions { block(text(fill: tones.unsure.at(0), caution)) }
  let columns = (for-pictures, width - for-pictures - 5mm)
  grid(
    columns: if lesion.statements.len() == 1 { 1fr } else { columns }, column-gutter: 5mm,
    ..lesion.statements.enumerate().map(((index, said)) => statement(said, index == 0)),
  )
  let has-few = lesion.thumbnails.len() <= 4
  grid(columns: columns, column-gutter: 5mm, gallery(lesion.figures, for-pictures, 2), {
    if lesion.measures != () { section[Findings][#facts(lesion.measures, auto)] }
    if lesion.scores != () { section[Ranked classes][#ranking(lesion.scores)] }
    if has-few and lesion.thumbnails != () {
      section[Other captures][#gallery(lesion.thumbnails, 65mm, 2)]
    }
  })
  if not has-few { section[Other captures][#gallery(lesion.thumbnails, width, 7)] }
  if lesion.entries != () { section[Record][#facts(lesion.entries, 16mm)] }
}

#set document(title: report.title + " " + report.exam)
#set text(8pt, font: ("DejaVu Sans", "Noto Sans CJK JP"), fill: ink)
#set par(leading: 0.55em, spacing: 0.6em)
#set block(spacing: 4mm)

#context {
  let (width, height, margin, gap) = (182mm, 297mm, 14mm, 5mm)
  let tall(body) = measure(body, width: width).height
  let top = margin + tall(masthead) + gap
  set page(
    paper: "a4",
    margin: (x: margin, top: top, bottom: 17mm),
    header: masthead,
    header-ascent: gap,
    footer: small[
      #report.footer #h(1fr) #report.exam #h(3mm)
      #context query(selector(<lesion>).before(here())).last().value #h(3mm)
      Page #context counter(page).display("1 of 1", both: true)
    ],
  )
  for lesion in report.pages {
    pagebreak(weak: true)
    [#metadata(lesion.title) <lesion>]
    // The pictures shrink to keep the lesion on one page. Text is never cut: it runs on instead.
    let layouts = range(112, 50, step: -10).map(mm => lesion-page(lesion, width, mm * 1mm))
    let fitting = layouts.find(each => tall(each) < height - top - 18mm)
    if fitting == none { layouts.first() } else { fitting }
  }
}
